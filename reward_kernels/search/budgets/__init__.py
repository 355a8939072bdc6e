"""How a study divides its trials and its time, for each kind of search."""
