"""One script for each task: its settings, and the sequence of a trial."""
