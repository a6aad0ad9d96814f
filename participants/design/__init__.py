"""The study design: its settings, the schedule of runs, and counterbalancing."""
