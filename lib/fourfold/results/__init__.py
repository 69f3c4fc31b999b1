"""The result classes, and the folder that stores one."""
