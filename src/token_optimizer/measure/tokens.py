"""Token counts: exact where the model's tokenizer is at hand, else a labelled estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Counter:
    """A way to count tokens, and what its counts are worth."""

    count: Callable[[str], int]
    exact: bool
    id: str
    revision: str
    reason: str = ""


ESTIMATE = Counter(
    lambda text: -(-len(text.encode(errors="replace")) * 2 // 7),
    False,
    "script-aware-estimate",
    "v1",
    "no tokenizer is known for this model",
)


@cache
def counter_for(
    provider: str | None, model: str | None, tokenizer: str | None, home: Path
) -> Counter:
    """The best counter available now."""
    if not tokenizer or not Path(tokenizer).is_file():
        return ESTIMATE
    from tokenizers import Tokenizer

    compiled = Tokenizer.from_file(tokenizer).compile()
    return Counter(
        lambda text: len(
            compiled.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        ),
        True,
        tokenizer,
        "local",
    )
