"""What is paid: terms, their formulas, and the `Reward` that names and sums them."""
