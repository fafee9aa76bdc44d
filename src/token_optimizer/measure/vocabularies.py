"""Which `tokenizer.json` a model needs, where it is kept and how it gets there."""

import hashlib
import json
import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from token_optimizer.errors import TokenOptimizerError

FILE = "tokenizer.json"
_FOLDER = "token-optimizer-tokenizers"
_REPOSITORY = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_TIMEOUT_SECONDS = 30


class TokenizerError(TokenOptimizerError):
    """A tokenizer could not be fetched or loaded. The message says which, and why."""


@dataclass(frozen=True)
class Pin:
    """A revision of a Hub repository whose file is known to the byte."""

    repository: str
    revision: str
    sha256: str
    models: tuple[str, ...]


_FLASH_SHA256 = "c90dfa01249db1be4245780a052ede752e1361c612ac6d08e2bdada7d599476b"
PINS = (
    Pin(
        "deepseek-ai/DeepSeek-V4-Pro",
        "0e1a0e5e52aea73055f50fef6f2423db370265b6",
        "8f9f37ca37fdc4f5fd36d5cf4d3b0e8392edb4e894fd10cc0d70b4957c8633cf",
        ("deepseek-v4-pro",),
    ),
    Pin(
        "deepseek-ai/DeepSeek-V4.1-Flash",
        "dba1be0a40aa45a94ad051997016db3960a90277",
        _FLASH_SHA256,
        ("deepseek-flash", "deepseek-v4-flash", "deepseek-v4-flash-vision-exp"),
    ),
    Pin(
        "deepseek-ai/DeepSeek-V4-Flash-Vision-Exp",
        "6821d6ad3681a4b137b066b76094fa82ebd0a380",
        _FLASH_SHA256,
        (),
    ),
)


@dataclass(frozen=True)
class Vocabulary:
    """A `tokenizer.json`, present or not. `name` is its Hub repository, or the user's path."""

    name: str
    path: Path
    on_hub: bool
    pin: Pin | None = None

    @property
    def command(self) -> str:
        """What a user runs to fetch it."""
        return f"token-optimizer tokenizers download {self.name}"


def named(name: str, home: Path) -> Vocabulary:
    """The vocabulary for a Hub repository, a file, or a folder that holds the file."""
    for pin in PINS:
        if name.lower() == pin.repository.lower():
            return Vocabulary(pin.repository, home / _FOLDER / f"{pin.sha256}.json", True, pin)
    # os.path's forms, unlike Path's, do not raise for an unknown user or an overlong name.
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111
    if os.path.isfile(path / FILE):  # noqa: PTH113
        return Vocabulary(name, path / FILE, False)
    is_file = name.lower().endswith(".json") or os.path.isfile(path)  # noqa: PTH113
    if is_file or not _REPOSITORY.fullmatch(name):
        return Vocabulary(name, path, False)
    return Vocabulary(name, home / _FOLDER / f"{name.replace('/', '--')}.json", True)


def pinned(home: Path) -> list[Vocabulary]:
    """The vocabularies that DeepSeek's current models need."""
    return [named(pin.repository, home) for pin in PINS if pin.models]


def for_model(provider: str | None, model: str | None, home: Path) -> Vocabulary | None:
    """The pinned vocabulary of a model that DeepSeek serves. Others may reuse its model ids."""
    if provider in (None, "deepseek", "deepseek-official"):
        for pin in PINS:
            if model in pin.models:
                return named(pin.repository, home)
    return None


def wanted(
    provider: str | None, model: str | None, tokenizer: str | None, home: Path
) -> Vocabulary | None:
    """The vocabulary that the `tokenizer` setting names, or else the model's own."""
    return named(tokenizer, home) if tokenizer else for_model(provider, model, home)


def offline() -> bool:
    """Whether the Hub's offline switch is set, read as its client does but without importing it."""
    switch = os.environ.get("HF_HUB_OFFLINE") or os.environ.get("TRANSFORMERS_OFFLINE") or ""
    return switch.upper() in ("1", "ON", "YES", "TRUE")


def verify(vocabulary: Vocabulary, data: bytes) -> str:
    """The revision of `data`: the pinned one if the hash agrees, or else named by its hash."""
    digest = hashlib.sha256(data).hexdigest()
    if vocabulary.pin is None:
        return f"sha256:{digest[:16]}"
    if digest != vocabulary.pin.sha256:
        raise ValueError(f"its SHA-256 is {digest}, not the pinned {vocabulary.pin.sha256}")
    return vocabulary.pin.revision


def download(vocabulary: Vocabulary) -> None:
    """Fetch the file and check it. It appears whole or not at all."""
    try:
        data = _from_hub_cache(vocabulary) or _from_hub(vocabulary)
        _check(vocabulary, data)
        # The home may be made here first, and it holds the owner-only archive as well.
        vocabulary.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        vocabulary.path.parent.mkdir(mode=0o700, exist_ok=True)
        partial = vocabulary.path.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            partial.touch(mode=0o600)
            partial.write_bytes(data)
            partial.replace(vocabulary.path)
        finally:
            partial.unlink(missing_ok=True)
    except Exception as error:  # The Hub's HTTP library, and so its errors, vary by version.
        raise TokenizerError(f"cannot download {vocabulary.name}: {error}") from error


def _check(vocabulary: Vocabulary, data: bytes) -> None:
    verify(vocabulary, data)
    try:
        json.loads(data)["model"]
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"what arrived is not a {FILE}") from None


def _revision(vocabulary: Vocabulary) -> str:
    return vocabulary.pin.revision if vocabulary.pin else "main"


def _from_hub_cache(vocabulary: Vocabulary) -> bytes | None:
    """A sound copy that another program has already downloaded."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(vocabulary.name, FILE, revision=_revision(vocabulary))
    if not isinstance(found, str):
        return None
    data = Path(found).read_bytes()
    try:
        _check(vocabulary, data)
    except ValueError:
        return None
    return data


def _from_hub(vocabulary: Vocabulary) -> bytes:
    """Download with one request. `hf_hub_download` would print progress and send telemetry."""
    if offline():
        raise ValueError("the Hub's offline switch (HF_HUB_OFFLINE) is set")
    from huggingface_hub import constants, get_session, get_token, hf_hub_url

    url = hf_hub_url(vocabulary.name, FILE, revision=_revision(vocabulary))
    token = None if vocabulary.pin or constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    response = get_session().get(url, headers=headers, timeout=_TIMEOUT_SECONDS)
    if response.status_code in (401, 403, 404):
        raise ValueError(
            f"the Hub answered {response.status_code}: the repository is private, "
            f"does not exist or has no {FILE}"
        )
    if response.status_code != 200:
        raise ValueError(f"the Hub answered {response.status_code}")
    return response.content
