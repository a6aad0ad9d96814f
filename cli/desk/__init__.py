"""The experimenter's window, which calls the public API and displays its results."""
