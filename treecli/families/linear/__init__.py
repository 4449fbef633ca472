"""Ridge, logistic and multinomial regression."""
