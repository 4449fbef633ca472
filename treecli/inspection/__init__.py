"""Which variables matter, and how."""
