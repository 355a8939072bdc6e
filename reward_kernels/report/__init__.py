"""Telling a person what a study found."""
