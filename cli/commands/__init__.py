"""The command line: each command calls one function of `cubeturn` and prints its result."""
