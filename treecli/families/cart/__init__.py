"""CART, as R's rpart grows it."""
