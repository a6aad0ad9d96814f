"""Banks of any stimuli: planning, writing, reading, sampling and balance checks."""
