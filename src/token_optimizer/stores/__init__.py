"""What is kept on disk: the session log and the archive."""
