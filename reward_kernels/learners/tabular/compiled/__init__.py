"""Tabular Q over a table of a finite env, with the whole lifetime in compiled code."""
