"""The analysis of each task: an `AnalysisSpec`, which `Task.analysis` returns."""
