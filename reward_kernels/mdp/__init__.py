"""A finite env as a table, and a reward over that table."""
