"""Conversion of results to and from ROS messages, and bags of results. It needs no rclpy."""
