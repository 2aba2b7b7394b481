"""Pose and velocity from raw readings."""
