"""The status of each run, and the summary that `status` prints."""
