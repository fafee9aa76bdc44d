"""Tokens, images and prices: what a request weighs and what it costs."""
