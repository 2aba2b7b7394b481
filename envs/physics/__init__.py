"""Geometry, shapes, and how vehicles and everything else move."""
