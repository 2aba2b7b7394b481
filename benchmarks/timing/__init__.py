"""What `speed.py` times."""
