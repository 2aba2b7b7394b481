"""A ROS 2 robot's base, lidar, odometry and goals, on one node."""
