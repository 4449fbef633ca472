# Friedman's function, where only x1 to x5 matter: treecli fit -c configs/friedman-bart.yaml
data:
  path: ../datasets/friedman.csv
  target: y
  holdout: 0.2
model:
  family: bart
  trees: 50  # few trees must compete for splits, which sets the columns that matter apart
  chains: 4
  burn: 2000
  draws: 250
  thin: 60
seed: 1
