"""Tabular Q over a population, whose agents step and learn as arrays."""
