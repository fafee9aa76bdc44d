"""How providers say that a request is too long. Most say so only in words."""

import re

_OVERFLOW = re.compile(
    r"context_length_exceeded|ContextOverflow|ContextWindowExceeded|maximum context length"
    r"|(?:prompt|input) is too long|reduce the length of the messages"
    r"|exceed(?:s|ed)? (?:the )?(?:available |max )?context (?:window|limit|length|size)"
    r"|exceeds the maximum number of tokens|input tokens exceed the configured limit",
    re.IGNORECASE,
)


def says_overflow(text: str) -> bool:
    return _OVERFLOW.search(text) is not None
