"""The control loop, its missions, the robot file and the drive log."""
