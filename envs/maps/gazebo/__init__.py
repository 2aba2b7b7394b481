"""Gazebo's SDF worlds and models, read into floor plans."""
