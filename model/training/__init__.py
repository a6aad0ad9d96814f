"""The training loop, optimiser and configurations of the bundled networks."""
