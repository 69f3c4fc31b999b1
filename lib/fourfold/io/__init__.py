"""Files and frames as Arrow batches."""
