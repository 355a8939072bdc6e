"""Keeping a study on disk, so that it survives any crash and resumes only as itself."""
