"""Taking other people's files into the response table."""
