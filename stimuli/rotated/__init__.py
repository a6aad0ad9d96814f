"""Rotated and mirrored objects of any family: the banks of the rotation and parity tasks."""
