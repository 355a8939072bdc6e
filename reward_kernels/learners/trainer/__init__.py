"""The `Trainer` learner, which makes a learner of any training function."""
