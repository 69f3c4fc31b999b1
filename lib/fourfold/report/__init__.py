"""The summary, the HTML report and the CSV files. They read a finished result."""
