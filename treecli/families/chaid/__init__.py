"""CHAID (Kass, 1980)."""
