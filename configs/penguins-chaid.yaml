# Multiway splits that tell three species apart: treecli fit -c configs/penguins-chaid.yaml
data:
  path: ../datasets/penguins.csv
  target: species
model:
  family: chaid
