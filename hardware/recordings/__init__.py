"""Drive logs, ROS bags and other recordings, behind one interface."""
