"""The display, the keyboard and the marker ports, with frame-accurate timing."""
