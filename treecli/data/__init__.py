"""From a file or data frame to a schema and an encoded dataset."""
