"""The nodes, and the program that runs one."""
