"""Evidence that a study is the same one: in a worker, or when it is resumed."""
