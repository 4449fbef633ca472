# Nine leaves, with a residual sum of squares of 10325.77: treecli fit -c configs/boston-cart-two-columns.yaml
data:
  path: ../datasets/boston.csv
  target: medv
  features: [lstat, dis]
model:
  family: cart
  min_split: 10
  min_leaf: 5
