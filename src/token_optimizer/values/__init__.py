"""The plain data that crosses the hooks."""
