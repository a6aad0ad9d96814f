"""Sessions in PsychoPy: the rig, the task scripts and the session runner."""
