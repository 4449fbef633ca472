"""Races against the peers. See docs/benchmarks.md."""
