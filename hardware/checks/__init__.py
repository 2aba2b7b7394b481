"""The checks before a first drive."""
