"""Finding out whether a reward can be hacked."""
