"""What a run hands back: the result objects, their files, the summary of mine, and the report."""
