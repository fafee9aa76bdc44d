"""Pure functions from a tool's output to shorter text: no I/O and no session."""
