"""A study's results for people to read: the terminal summary and ``report.html``."""
