"""report.html: one page that holds all it needs, for mine, fields and fit."""
