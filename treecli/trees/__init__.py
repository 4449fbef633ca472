"""The one ensemble format, and the kernels that families share."""
