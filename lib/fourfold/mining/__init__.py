"""The Spark stages: the two miners and cell counting."""
