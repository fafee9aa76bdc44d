"""What the providers' formats share: messages as dictionaries, and content as blocks."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from token_optimizer.measure.images import image_size
from token_optimizer.providers import breakpoints
from token_optimizer.values.messages import Media, Node

TEXT_TYPES = ("text", "input_text", "output_text")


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
        if _is_text(block):
            texts.append(block["text"] or "")
        else:
            media.append(read_media(block))
    texts = list(filter(None, texts))
    ended = [text if text.endswith("\n") else f"{text}\n" for text in texts[:-1]]
    blocks = tuple(texts) if ended else ()
    return {"text": "".join([*ended, *texts[-1:]]), "blocks": blocks, "media": tuple(media)}


def write_content(content: Any, node: Node) -> Any:
    """The node's text in the shape of `content`, with the other blocks if the node kept them.

    One text block stands where the first did, and takes the cache markers of those that go.
    """
    if not isinstance(content, list | tuple):
        return node.text
    text: dict[str, Any] = {}
    written: list[Any] = []
    for block in blocks_of(content):
        if _is_text(block):
            written += [] if "text" in text else [text]
            text.update(block)
        elif node.media:
            written.append(block)
        else:
            text.update({key: block[key] for key in breakpoints.KEYS if key in block})
    if "text" not in text:
        written.insert(0, text)
        is_responses = any(
            str(each.get("type")).startswith("input_") for each in blocks_of(content)
        )
        text["type"] = "input_text" if is_responses else "text"
    text.update(type=text.get("type", "text"), text=node.text)
    return written


def only_text(content: Any) -> Any:
    """`content` without its calls, reasoning and other blocks."""
    return list(filter(_is_text, blocks_of(content))) if isinstance(content, list) else content


def _is_text(block: Mapping[str, Any]) -> bool:
    return block.get("type", "text") in TEXT_TYPES and "text" in block


def sealed_in(blocks: Iterable[Any]) -> str:
    """The signatures and encrypted text of these blocks of reasoning."""
    keys = ("signature", "data", "encrypted_content")
    fields = (as_mapping(block) for block in blocks)
    return "".join(str(each.get(key) or "") for each in fields for key in keys)


def read_media(block: Mapping[str, Any]) -> Media:
    """A block that is not text."""
    kind = str(block.get("type"))
    is_image = "image" in kind or "screenshot" in kind
    source = block.get("image_url") or block.get("source") or block
    if isinstance(source, Mapping):
        source = source.get("url") or source.get("data") or source.get("base64")
    if is_image and isinstance(source, str):
        return Media("image", source, image_size(source))
    if kind == "compaction":
        return Media("compaction", as_json(block))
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
            if item is not None and key not in breakpoints.KEYS
        }
    return value
