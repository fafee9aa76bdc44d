"""What the providers' formats share: messages as dictionaries, and content as blocks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from token_optimizer.measure.images import image_size
from token_optimizer.values.messages import Media

TEXT_TYPES = ("text", "input_text", "output_text")


def as_mapping(value: Any) -> Mapping[str, Any]:
    """A dictionary as it is, or an SDK's object as its client would send it."""
    if isinstance(value, dict | Mapping):
        return value
    if hasattr(value, "model_dump"):
        return dict(value.model_dump(mode="json", by_alias=True, exclude_unset=True))
    raise TypeError(f"expected a dictionary, not {type(value).__name__}")


def read_content(content: Any) -> dict[str, Any]:
    """The `text`, `blocks` and `media` of a node with this content."""
    if content is None or isinstance(content, str):
        return {"text": content or ""}
    if not isinstance(content, list | tuple):
        raise TypeError(f"content is text or a list of blocks, not {type(content).__name__}")
    texts, media = [], []
    for each in content:
        block = {"type": "text", "text": each} if isinstance(each, str) else as_mapping(each)
        if block.get("type", "text") in TEXT_TYPES and "text" in block:
            texts.append(block["text"])
        else:
            media.append(_media(block))
    return {"text": "".join(texts), "blocks": len(texts), "media": tuple(media)}


def write_content(content: Any, text: str) -> Any:
    """`text` in the shape of `content`. The one block keeps the others' cache markers."""
    if not isinstance(content, list | tuple):
        return text
    block: dict[str, Any] = {"type": "text"}
    for each in content:
        if not isinstance(each, str) and as_mapping(each).get("type", "text") in TEXT_TYPES:
            block.update(as_mapping(each))
    return [{**block, "text": text}]


def _media(block: Mapping[str, Any]) -> Media:
    fields = {key: value for key, value in block.items() if key != "cache_control"}
    if "image" not in str(block.get("type")):
        return Media("other", json.dumps(fields, sort_keys=True, default=str))
    source = block.get("image_url") or block.get("source") or block
    if isinstance(source, Mapping):
        source = source.get("url") or source.get("data") or source.get("base64")
    if not isinstance(source, str):
        return Media("image", json.dumps(fields, sort_keys=True, default=str))
    return Media("image", source, image_size(source))
