"""Trees on weighted samples of the rows, split by squared error or Gini: the members of forests and AdaBoost."""
