"""What the entries have in common: studies, searches, stepping, timing and tables."""
