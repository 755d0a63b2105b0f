"""Results and commands on ROS 2 topics."""
