"""The report: results as sentences, tables and figures, in one page."""
