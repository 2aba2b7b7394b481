"""Floors read from files or generated, and the trips and routes across them."""
