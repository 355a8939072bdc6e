"""Terms, their formulas, and the `Reward` that names and sums them."""
