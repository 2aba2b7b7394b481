"""Fitting a vehicle file to a recorded drive."""
