"""Parsing, matching and verifying spill ids, for every kind of archive."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from typing import TypeVar

from token_optimizer.errors import ArchiveError, InvalidId, Unavailable
from token_optimizer.values import Artifact
from token_optimizer.values.messages import decode

T = TypeVar("T")
MAX_LINEAGE = 64
_ID = re.compile(r"(?:sha256:)?([0-9a-f]{12,64})")


def digits_of(spill_id: str) -> str:
    if not (valid := _ID.fullmatch(spill_id)):
        raise InvalidId("invalid SPILL_ID")
    return valid[1]


def only(found: Sequence[T]) -> T:
    if len(found) > 1:
        raise InvalidId("this SPILL_ID prefix is ambiguous; give more of it")
    if not found:
        raise Unavailable("SPILL_ID is unavailable for this session lineage")
    return found[0]


def checked(digits: str, data: bytes) -> Artifact:
    if hashlib.sha256(data).hexdigest() != digits:
        raise ArchiveError("the archived text is corrupt: it does not match its SPILL_ID hash")
    return Artifact(f"sha256:{digits}", decode(data))
