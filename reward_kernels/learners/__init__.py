"""Learners, and the runs that they produce."""
