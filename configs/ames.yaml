# House prices in Ames, Iowa: treecli cv -c configs/ames.yaml
data:
  path: ../datasets/ames.csv
  target: Sale_Price
  transform: log
model:
  family: gbm
  trees: 400
  learning_rate: 0.05
  max_depth: 4
  subsample: 0.8
  colsample: 0.5
cv:
  folds: 5
seed: 1
