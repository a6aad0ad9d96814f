"""The command line and the desk. Both only call the public API and display its results."""
