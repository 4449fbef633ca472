# 24 rounds on 70% of the Ames houses. Training RMSE falls from about 151,000 to 18,000.
data:
  path: ../datasets/ames.csv
  target: Sale_Price
  holdout: 0.3
  features: [Bedroom_AbvGr, Year_Built, Mo_Sold, Lot_Area, Street, Central_Air, First_Flr_SF, Second_Flr_SF,
             Full_Bath, Half_Bath, Fireplaces, Garage_Area, Gr_Liv_Area, TotRms_AbvGrd]
model:
  family: gbm
  trees: 24
  learning_rate: 0.25
  max_depth: 5
  base_score: 0.5
