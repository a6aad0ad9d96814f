"""A participant's session: its preparation and its execution."""
