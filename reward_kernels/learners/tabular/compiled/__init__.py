"""Tabular Q over a table of a finite env, with the whole training run in compiled code."""
