"""Estimates of the tokens that an image takes. No provider's resizing can be observed."""


def image_tokens(model: str | None, size: tuple[int, int] | None) -> int:
    """An estimate for an image of `size` (width, height)."""
    return 256
