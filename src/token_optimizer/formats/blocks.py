"""What the providers' formats share: messages as dictionaries, and content as blocks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from token_optimizer.measure.images import image_size
from token_optimizer.values.messages import Media

TEXT_TYPES = ("text", "input_text", "output_text")
_CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")


def as_mapping(value: Any) -> Mapping[str, Any]:
    """A dictionary as it is, or an SDK's object as its client would send it."""
    if isinstance(value, dict | Mapping):
        return value
    if hasattr(value, "model_dump"):
        local = getattr(value, "__api_exclude__", None)  # What `parse` and `stream` added.
        return dict(value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=local))
    raise TypeError(f"expected a dictionary, not {type(value).__name__}")


def as_text(value: Any) -> str:
    """What may come as text or as an object, such as a call's arguments or a system prompt."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def blocks_of(content: Any) -> list[Mapping[str, Any]]:
    """Content in any of its shapes, as a list of dictionaries."""
    if content is None or isinstance(content, str):
        content = [content or ""]
    if not isinstance(content, list | tuple):
        raise TypeError(f"content is text or a list of blocks, not {type(content).__name__}")
    return [
        {"type": "text", "text": each} if isinstance(each, str) else as_mapping(each)
        for each in content
    ]


def read_content(content: Any) -> dict[str, Any]:
    """The `text`, `blocks` and `media` of a node with this content."""
    if content is None or isinstance(content, str):
        return {"text": content or ""}
    texts, media = [], []
    for block in blocks_of(content):
        if block.get("type", "text") in TEXT_TYPES and "text" in block:
            texts.append(block["text"] or "")
        else:
            media.append(read_media(block))
    return {"text": "".join(texts), "blocks": len(texts), "media": tuple(media)}


def write_content(content: Any, text: str) -> Any:
    """`text` in the shape of `content`. The one block keeps the others' cache markers."""
    if not isinstance(content, list | tuple):
        return text
    block: dict[str, Any] = {"type": "text"}
    for each in blocks_of(content):
        if each.get("type", "text") in TEXT_TYPES:
            block.update(each)
    return [{**block, "text": text}]


def read_media(block: Mapping[str, Any]) -> Media:
    """A block that is not text."""
    kind = str(block.get("type"))
    is_image = "image" in kind or "screenshot" in kind
    source = block.get("image_url") or block.get("source") or block
    if isinstance(source, Mapping):
        source = source.get("url") or source.get("data") or source.get("base64")
    if is_image and isinstance(source, str):
        return Media("image", source, image_size(source))
    return Media("image" if is_image else "other", as_json(block))


def as_json(value: Any) -> str:
    """The same text for a dictionary, an SDK's object and any dump of that object."""
    return json.dumps(_essence(value), sort_keys=True, ensure_ascii=False, default=str)


def _essence(value: Any) -> Any:
    """`value` without cache markers, which move, and without nulls, which only some dumps hold."""
    if isinstance(value, list | tuple):
        return [_essence(item) for item in value]
    if isinstance(value, Mapping) or hasattr(value, "model_dump"):
        return {
            key: _essence(item)
            for key, item in as_mapping(value).items()
            if item is not None and key not in _CACHE_MARKERS
        }
    return value
