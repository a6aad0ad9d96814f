"""Participants and their responses: the registry, the response table, its store and the importers."""
