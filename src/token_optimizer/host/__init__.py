"""Composition, mounting, and the session with its log and surface."""
