"""Bagging, random forests and AdaBoost, which share a grower of trees on weighted samples of the rows."""
