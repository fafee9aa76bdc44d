"""HTML from plain values. Every string is escaped unless `tag` itself made it."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files

_EMPTY_TAGS = ("meta", "link", "input")
_PICTURES = {
    **{code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"},
    **dict.fromkeys((*range(0x7F, 0xA0), *range(0xD800, 0xE000)), 0xFFFD),
}


class Html(str):
    """Markup, as opposed to text."""


Child = str | None


def tag(name: str, /, *children: Child, **attributes: object) -> Html:
    """`class_` is `class` and `aria_label` is `aria-label`. None and False are left out."""
    written = "".join(
        f' {key.strip("_").replace("_", "-")}="{"" if value is True else _text(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    inside = "".join(c if isinstance(c, Html) else _text(c) for c in children if c is not None)
    return Html(f"<{name}{written}>" + ("" if name in _EMPTY_TAGS else f"{inside}</{name}>"))


def visible(text: str) -> str:
    """`text` with a symbol for each character that a page would hide or a terminal would obey."""
    return text.replace("\r\n", "\n").translate(_PICTURES)


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def tone(saving: float | None) -> str | None:
    return None if not saving else "good" if saving > 0 else "bad"


def note(words: str) -> Html:
    return tag("p", words, class_="note")


def card(label: str, value: str, detail: str, tone: str | None = None) -> Html:
    parts = tag("h3", label), tag("strong", value, class_=tone), note(detail)
    return tag("div", *parts, class_="card")


def section(title: str, *children: Child) -> Html:
    return tag("section", tag("h2", title), *children)


def table(columns: Sequence[str], rows: Iterable[Iterable[Child]]) -> Html:
    head = tag("tr", *(tag("th", column, scope="col") for column in columns))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")


def document(title: str, navigation: Html, parts: Iterable[Child], live: bool = False) -> bytes:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy(live)),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} · token-optimizer"),
        tag("style", _asset("style.css")),
    )
    status = tag("span", "Live", id="status", role="status") if live else None
    header = tag("header", tag("b", "token-optimizer"), navigation, status)
    script = tag("script", _asset("live.js")) if live else None
    body = tag("body", header, tag("main", *parts), script)
    return ("<!doctype html>" + tag("html", head, body, lang="en")).encode()


def policy(live: bool) -> str:
    """The page's own style and script, and nothing else."""
    rules = ["default-src 'none'", "base-uri 'none'", "form-action 'self'", "img-src data:"]
    rules.append(f"style-src {_digest('style.css')}")
    rules += [f"script-src {_digest('live.js')}", "connect-src 'self'"] if live else []
    return "; ".join(rules)


def _text(text: str) -> str:
    return escape(visible(text))


@cache
def _asset(name: str) -> Html:
    return Html(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"
