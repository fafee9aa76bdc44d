"""One module of hook implementations for each job. They reach each other only through hooks."""
