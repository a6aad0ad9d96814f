"""The study file, and the study that it describes."""
