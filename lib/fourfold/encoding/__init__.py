"""From a table's columns to binary variables, packed in blocks of rows.

`loading.load` runs the steps: choose the columns (`roles`), parse each batch once (`cells`), decide
each column's kind and rule (`profiling`), name the variables (`catalogue`), and pack (`encoder`).
"""
