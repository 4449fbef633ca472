# A default forest gets about 7 of the 150 irises wrong out of bag:
#   treecli fit -c configs/iris-forest.yaml -o runs/iris-forest
#   treecli show runs/iris-forest --table confusion
#   treecli importance runs/iris-forest --method impurity
data:
  path: ../datasets/iris.csv
  target: Species
model:
  family: forest
seed: 1
