"""Putting the firmware on a board, and the loop on a vehicle's computer."""
