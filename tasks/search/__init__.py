"""The search engine behind the command line, Python and HTTP."""
