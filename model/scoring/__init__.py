"""Presents images to a model and converts its outputs to responses, with one scorer for each task."""
