"""Token counts: exact where the model's tokenizer is at hand, else a labelled estimate."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from token_optimizer.measure import vocabularies
from token_optimizer.measure.estimate import estimate
from token_optimizer.measure.vocabularies import TokenizerError, Vocabulary

#: Encoding takes up to hundreds of bytes a character, so longer texts are counted in pieces.
_PIECE_CHARS = 2**18
_REMEMBERED = 4096
#: Places that tokens do not span, best first: the end of a word, before a space or a separator.
_SEAMS = (re.compile(r"(?<=[^\W_])\s"), re.compile(r'(?<=[^\W_])[",，。]'))


@dataclass(frozen=True)
class Counter:
    """A way to count tokens, and what its counts are worth."""

    count: Callable[[str], int]
    exact: bool
    #: The tokenizer's repository or path, or the estimator's name.
    id: str
    revision: str
    #: Why counts are not exact, and what would make them so. Empty when they are.
    reason: str = ""


def _remembering(count: Callable[[str], int]) -> Callable[[str], int]:
    """Cache `count` by hash, holding no text. Several steps count the same new result."""
    known: dict[tuple[int, int], int] = {}

    def remembered(text: str) -> int:
        if (tokens := known.get(key := (len(text), hash(text)))) is None:
            if len(known) >= _REMEMBERED:
                known.clear()
            tokens = known[key] = count(text)
        return tokens

    return remembered


ESTIMATE = Counter(
    _remembering(estimate),
    exact=False,
    id="script-aware-estimate",
    revision="v1",
    reason="no tokenizer is known for this model; name one in the `tokenizer` setting",
)


def counter_for(
    provider: str | None, model: str | None, tokenizer: str | None, home: Path
) -> Counter:
    """The best counter to be had now. Cheap enough for every request; never raises.

    `tokenizer` is the user's setting, and outranks the model's own. A missing file is downloaded
    in the background, and the estimate stands in until it is there.
    """
    slot = _slot_for(provider, model, tokenizer, home)
    return slot.counter() if slot else ESTIMATE


def load(vocabulary: Vocabulary) -> Counter:
    """The exact counter for a file on disk. Raises `TokenizerError`."""
    try:
        data = vocabulary.path.read_bytes()
        revision = vocabularies.verify(vocabulary, data)
        encoder = _encoder(data.decode("utf-8-sig"))
        # A model that lacks its unknown token loads, then fails on the first rare character.
        encoder.encode("a \U000f0000")
    except Exception as error:  # Before 1.0, tokenizers raises plain Exception.
        cause = error.strerror if isinstance(error, OSError) else error
        raise TokenizerError(f"cannot load the tokenizer {vocabulary.path}: {cause}") from error

    def count(text: str) -> int:
        pieces = (piece.encode(errors="replace").decode() for piece in _pieces(text))
        return sum(len(encoder.encode(piece, add_special_tokens=False)) for piece in pieces)

    return Counter(_remembering(count), exact=True, id=vocabulary.name, revision=revision)


def fetch(vocabulary: Vocabulary) -> Counter:
    """Load a tokenizer, first downloading it if it is missing or damaged. Waits on the network."""
    try:
        return load(vocabulary)
    except TokenizerError:
        if not vocabulary.on_hub:
            raise
    vocabularies.download(vocabulary)
    return load(vocabulary)


def fetch_pinned(home: Path) -> list[str]:
    """Fetch the tokenizers of DeepSeek's models. Returns a message for each that failed."""
    failures = []
    for vocabulary in vocabularies.pinned(home):
        try:
            fetch(vocabulary)
        except TokenizerError as error:
            failures.append(str(error))
    return failures


def _encoder(definition: str) -> Any:
    """A tokenizer of either major version, with the file's truncation and padding turned off."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_str(definition)
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _PIECE_CHARS:
        end = start + _PIECE_CHARS
        seams = (seam.search(text, end - _PIECE_CHARS // 8, end) for seam in _SEAMS)
        end = next((found.start() for found in seams if found), end)
        yield text[start:end]
        start = end
    if text:
        yield text[start:]


class _Slot:
    """One vocabulary's progress, from missing through downloading to loaded."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._lock = threading.Lock()
        self._counter = ESTIMATE
        self._tried: tuple[int, int] | None = None
        self._download_started = False

    def counter(self) -> Counter:
        if not self._counter.exact:
            with self._lock:
                if not self._counter.exact:
                    self._advance()
        return self._counter

    def _advance(self) -> None:
        """Load the file once for each state it is seen in, so that a repair needs no restart."""
        try:
            status = self._vocabulary.path.stat()
            state = (status.st_mtime_ns, status.st_size)
        except (OSError, ValueError):
            state = (0, 0)
        if state == self._tried:
            return
        self._tried = state
        try:
            self._counter = load(self._vocabulary)
        except TokenizerError as error:
            if state == (0, 0) and self._vocabulary.on_hub:
                self._start_download()
            else:
                self._estimate_because(str(error))

    def _start_download(self) -> None:
        name = self._vocabulary.name
        if vocabularies.offline():
            self._estimate_because(f"the tokenizer {name} is missing and HF_HUB_OFFLINE is set")
            return
        self._estimate_because(f"the tokenizer {name} is not downloaded yet")
        if not self._download_started:
            self._download_started = True
            # A daemon, so that a slow Hub never holds up the program's exit.
            thread = threading.Thread(target=self._download, name=f"fetch {name}", daemon=True)
            with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                thread.start()

    def _download(self) -> None:
        try:
            vocabularies.download(self._vocabulary)
        except TokenizerError as error:
            with self._lock:
                if not self._counter.exact:
                    self._estimate_because(str(error))

    def _estimate_because(self, reason: str) -> None:
        if self._vocabulary.on_hub:
            reason += f"; run `{self._vocabulary.command}`"
        self._counter = replace(ESTIMATE, reason=reason)


_slots: dict[Vocabulary, _Slot] = {}


@lru_cache(maxsize=256)
def _slot_for(
    provider: str | None, model: str | None, tokenizer: str | None, home: Path
) -> _Slot | None:
    vocabulary = vocabularies.wanted(provider, model, tokenizer, home)
    return _slots.setdefault(vocabulary, _Slot(vocabulary)) if vocabulary else None
