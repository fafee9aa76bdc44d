"""The table of models: how each treats reasoning, caches a prompt and counts tokens.

Prices and windows come from genai-prices. What that does not list is here, and no other code looks
at a model's name to learn it. docs/models.md gives the sources.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal


@dataclass(frozen=True)
class Traits:
    """How a model behaves. The defaults are cautious ones, for a model that is not listed."""

    reasoning: Literal["bound", "free", "required"] = "bound"
    """What an earlier edit does to signed reasoning. It invalidates `bound` reasoning, and leaves
    `free` reasoning valid. `required` reasoning stays valid, and a call is refused without it."""
    keeps_reasoning: bool = True
    """Whether the reasoning of earlier turns stays in the prompt."""
    cache: Literal["prefix", "anthropic", "openai"] = "prefix"
    """How the cache is looked up: by any unchanged prefix, or at that provider's breakpoints."""
    cache_seconds: int | None = None
    """The pause after which the cache is usually gone, unless the request asks for longer."""
    min_cache_tokens: int = 0
    token_scale: float = 1.0
    """The model's tokens for each one that we estimate, until a session's usage says otherwise."""
    call_tokens: int = 0
    """What the provider's framing adds to a tool call and its result."""
    images: Literal["pixels", "deepseek-v4", "deepseek-v4.1"] = "pixels"
    max_image_tokens: int = 1600


_CLAUDE = Traits(
    cache="anthropic",
    cache_seconds=300,
    min_cache_tokens=512,
    token_scale=1.45,
    call_tokens=90,
    max_image_tokens=4784,
)
_CLAUDE_5 = replace(_CLAUDE, reasoning="free")
_CLAUDE_4 = replace(_CLAUDE_5, token_scale=1.12, max_image_tokens=1600, min_cache_tokens=1024)
_GPT = Traits(cache="openai", cache_seconds=3600, min_cache_tokens=1024, call_tokens=10)
_GPT_5 = replace(_GPT, reasoning="free", keeps_reasoning=False, cache="prefix", cache_seconds=600)
_DEEPSEEK = Traits(reasoning="required", images="deepseek-v4.1")

_END = r"(?![-.]?\d(?!\d{7}))"
"""No minor version follows, though a date may."""
_ROWS = {
    rf"claude-sonnet-5{_END}": replace(_CLAUDE_5, min_cache_tokens=1024),
    rf"claude-(opus|fable)-5{_END}": _CLAUDE_5,
    r"claude-opus-4[-.]8": replace(_CLAUDE_5, min_cache_tokens=1024),
    r"claude-opus-4[-.]7": replace(_CLAUDE_5, min_cache_tokens=2048),
    r"claude-opus-4[-.][56]": replace(_CLAUDE_4, min_cache_tokens=4096),
    r"claude-sonnet-4[-.]6": _CLAUDE_4,
    r"claude-haiku-4[-.]5": replace(_CLAUDE_4, keeps_reasoning=False, min_cache_tokens=4096),
    rf"claude-([34]|[a-z]+-4([-.][015]|{_END}))": replace(_CLAUDE_4, keeps_reasoning=False),
    r"claude": _CLAUDE,
    r"gpt-([34]|5(\.[1-5])?(?![.\d]))|(^|[/:])o[134]\b": _GPT_5,
    r"gpt-\d": _GPT,
    # The open weights keep the older formula; the API's model of that name is now V4.1.
    r"^deepseek-ai/deepseek-v4-flash-vision-exp$": replace(_DEEPSEEK, images="deepseek-v4"),
    r"deepseek": _DEEPSEEK,
    r"kimi": Traits(reasoning="required"),
    r"gemini-[23]": Traits(reasoning="free", min_cache_tokens=4096),
}
"""The first row whose pattern is in the model's name applies."""


def traits_of(model: str | None, overrides: Mapping[str, Any] | None = None) -> Traits:
    """The model's row, with the entries of the `models` setting, such as `cacheSeconds`, on top."""
    fields = {re.sub(r"[A-Z]", r"_\g<0>", key).lower(): v for key, v in (overrides or {}).items()}
    return replace(_row(model or ""), **fields) if fields else _row(model or "")


def is_claude(model: str | None) -> bool:
    """Whether the model's signed reasoning is in Anthropic's form, whoever serves it."""
    return traits_of(model).cache == "anthropic"


@lru_cache(maxsize=256)
def _row(model: str) -> Traits:
    matching = (row for pattern, row in _ROWS.items() if re.search(pattern, model.lower()))
    return next(matching, Traits())
