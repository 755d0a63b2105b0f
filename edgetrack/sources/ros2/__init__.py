"""ROS 2 image topics as a source, through the rclpy of the user's ROS installation."""
