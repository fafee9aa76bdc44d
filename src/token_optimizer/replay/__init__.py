"""Replay of recorded sessions: what they would have cost under a profile, and with no policy."""
