# Log wages by age and education, with six leaves: treecli fit -c configs/slid-cart.yaml
data:
  path: ../datasets/slid-complete.csv
  target: wages
  transform: log
  features: [age, education]
model:
  family: cart
