"""One module per task, each with its `Task` record. No lower layer knows which tasks exist."""
