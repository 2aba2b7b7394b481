"""Camera projection, and pictures for people."""
