"""One reader for each file format. Each runs alike on the driver and on an executor."""
