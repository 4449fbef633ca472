# Ten rounds on Ontario wages. Training RMSE falls from about 1.557 to 0.396.
data:
  path: ../datasets/slid-complete.csv
  target: wages
  transform: log
  features: [age, education]
model:
  family: gbm
  trees: 10
  learning_rate: 0.3
  max_depth: 6
  subsample: 0.5
  base_score: 0.5
