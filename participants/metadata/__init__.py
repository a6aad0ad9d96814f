"""Participant metadata: groups, demographics and scores."""
