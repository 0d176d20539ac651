"""Reading and writing images, videos, bags and tables. This package does not require ROS."""
