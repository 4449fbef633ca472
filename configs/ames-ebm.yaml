# House prices in Ames, Iowa, as a sum of curves and three pairs:
#   treecli fit -c configs/ames-ebm.yaml -o runs/ames-ebm
#   treecli show runs/ames-ebm --table terms --plot
data:
  path: ../datasets/ames.csv
  target: Sale_Price
  features: [Bedroom_AbvGr, Year_Built, Mo_Sold, Lot_Area, Street, Central_Air, First_Flr_SF, Second_Flr_SF,
             Full_Bath, Half_Bath, Fireplaces, Garage_Area, Gr_Liv_Area, TotRms_AbvGrd]
model:
  family: ebm
  interactions: 3
seed: 1
