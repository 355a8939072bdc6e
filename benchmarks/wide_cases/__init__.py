"""The cases that the `wide` entry times."""
