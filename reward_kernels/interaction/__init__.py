"""Playing any env: its agents, spaces, action masks, episodes and their statistics."""
