"""RT models, which convert a model's responses to noisy simulated observers."""
