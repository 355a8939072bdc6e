"""Schedulers, which decide what a search trains next, and for how long."""
