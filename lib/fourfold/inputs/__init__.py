"""Files and frames become Arrow batches, then variables and packed blocks."""
