"""From columns to their kinds, to binary variables, to packed blocks of rows."""
