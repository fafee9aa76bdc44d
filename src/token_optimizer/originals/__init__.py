"""Reading part of an archived text."""
