"""Images, stage data and faces to and from rclpy messages."""
