# A regression tree on one column, with seven leaves: treecli fit -c configs/boston-cart.yaml
data:
  path: ../datasets/boston.csv
  target: medv
  features: [lstat]
model:
  family: cart
