"""The built-in domains, and the protocols by which any env can be learned faster."""
