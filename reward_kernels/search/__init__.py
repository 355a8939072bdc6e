"""The study loop: objectives, samplers, storage and workers."""
