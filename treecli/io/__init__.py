"""Files and data frames in, a Dataset out."""
