"""A ROS 2 robot to test against, over real rclpy."""
