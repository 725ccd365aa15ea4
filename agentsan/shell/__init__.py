"""A command line in, accesses out. The hook imports this before every tool call, so it avoids slow imports."""
