"""The public API: one function per command. Each imports its libraries when it is called."""
