"""Web pages: HTML as Markdown, and a browser's snapshot without its punctuation."""

from __future__ import annotations

import html
import re
from functools import cache
from itertools import takewhile
from typing import Any

from token_optimizer.reducers import calls, sheet
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.output import Output, Restated

_OPENING = re.compile(r"(?im)^\ufeff?\s{0,20}<(?:!doctype html|html)\b")
_CLOSING = re.compile(r"(?i)</html\s*>")
_UNSHOWN = re.compile(r"(?is)<(script|style)\b([^<>]*+)>(.*?)(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)")
_TAG = re.compile(r"<[a-zA-Z/!?](?:\"[^\"<]*+\"|[^<>])*+>")
_NOTE = "[HTML shown as Markdown; styles, program code and attributes for layout omitted]"
_KEPT_AS_HTML = ["input", "select", "textarea", "math"]
_LARGEST, _LEAST_WORDS = 2_000_000, 15
_MARKUP_SHARE = 40
"""A page seldom has more characters than this for each one of its text."""

_NODE = re.compile(r"( *)- (.*?)(:?)")
_POINTER = " [cursor=pointer]"
_LEAST_REFS = 10


def reduce_html(output: Output, budget: int | None) -> str | None:
    """Turn a whole HTML page into Markdown, unless it is a file or was piped through a filter."""
    text = output.text
    if not (opening := "<" in text[:3000] and _OPENING.search(text, 0, 3000)):
        return None
    piped = output.command and output.asked is calls.Asked.SELECTION
    if output.is_file or piped or calls.names_file(output.arguments, ".html", ".htm"):
        return text
    closing = _CLOSING.search(text, opening.end())
    start, end = opening.start(), closing.end() if closing else len(text)
    stop = min(end, _LARGEST, start + _MARKUP_SHARE * budget) if budget else end
    while stop <= _LARGEST and (markdown := _markdown(text[start:stop])):
        gap = f"{Places(text).gap(stop, end)}\n" if stop < end else ""
        page = f"{text[:start]}{_NOTE}\n{markdown}\n{gap}{text[end:].lstrip()}".rstrip()
        if budget is None or len(page) <= budget:
            return page
        stop = text.rfind("<", start, start + (stop - start) * budget // len(page) * 19 // 20)
    return text


def _markdown(page: str) -> str | None:
    """Convert a page. Returns None if a word would be lost, or if scripts draw all of it."""
    import html_to_markdown

    markup = _UNSHOWN.sub(_data_block, page) if "<" in page else ""
    try:
        converted = html_to_markdown.convert(markup, _options(), _Labels())  # type: ignore[arg-type]
        words = set(re.findall(r"[^\W_]+", html.unescape(_TAG.sub(" ", markup))))
    except ValueError:  # A lone surrogate, or an entity of thousands of digits.
        return None
    markdown = re.sub(r"[ \xa0]+\n", "\n", converted.content or "").replace("\xa0", " ")
    markdown = re.sub(r"\n{3,}", "\n\n", markdown).strip()
    joined = words.difference(re.findall(r"[^\W_]+", markdown))
    is_drawn = len(words) < _LEAST_WORDS and "<script" in page.lower()
    if is_drawn or len(joined) > 2000 or any(word not in markdown for word in joined):
        return None
    return markdown


def _data_block(found: re.Match[str]) -> str:
    """Keep a script that holds JSON, which is page content. Drop other scripts and styles."""
    is_data = "json" in (found[2] or "").lower()
    return f"<pre>{html.escape(found[3], quote=False)}</pre>" if is_data else ""


@cache
def _options() -> Any:
    from html_to_markdown import ConversionOptions, PreprocessingOptions

    return ConversionOptions(
        compact_tables=True,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
        hidden_content="all",
        inline_data_media="alt_text_only",
        preserve_tags=_KEPT_AS_HTML,
        preprocessing=PreprocessingOptions(enabled=False),
    )


class _Labels:
    """Adds what only an attribute says: an icon's label, a form's target, a struck-out price."""

    def visit_element_end(self, element: Any, output: str) -> Any:
        attributes, tag, words = element.attributes(), element.tag_name, output.strip()
        label = attributes.get("aria-label") or attributes.get("title")
        if tag == "form":
            target = "".join(
                f' {k}="{attributes[k]}"' for k in ("method", "action") if k in attributes
            )
            return {"custom": f"\n<form{target}>\n{words}\n</form>\n"}
        if words and "line-through" in attributes.get("style", ""):
            return {"custom": output.replace(words, f"~~{words}~~")}
        if tag in ("i", "span", "button", "div", "td") and len(words) < 3:
            is_icon = tag == "i" and not words
            if label := label or (attributes.get("class") if is_icon else None):
                return {"custom": f"{words}({label})"}
        return "continue"


def reduce_snapshot(output: Output, budget: int | None) -> str | None:
    """Restate a page's accessibility tree. Every name, state and ref stays, at its depth."""
    text = output.text
    if text.count("[ref=") < _LEAST_REFS:
        return None
    lines = [] if output.is_file or sheet.is_large(text) else sheet.lines(text)
    first = next((at for at, line in enumerate(lines) if "[ref=" in line), len(lines))
    nodes = list(takewhile(bool, map(_NODE.fullmatch, lines[first:])))
    tree = [(len(node[1]), node[2], node[3]) for node in filter(None, nodes)]
    if not tree or any(indent % 2 for indent, _, _ in tree):
        return text
    roles = [role for role in ("link", "button") if _all_have_pointer(tree, role)]
    rows: list[str] = []
    for (indent, said, colon), above in zip(tree, [None, *tree], strict=False):
        if said.startswith("/url: ") and above and above[0] < indent:
            rows[-1] += f" → {said[6:]}{colon}"
            continue
        said = said.replace(_POINTER, "", 1) if said.partition(" ")[0] in roles else said
        rows.append(" " * (indent // 2) + said + ("" if said.endswith("]") else colon))
    implied = f"; every {' and '.join(roles)} has{_POINTER}" if roles else ""
    note = f"[One space for each level; → gives a link's URL{implied}]"
    return Restated("\n".join([*lines[:first], note, *rows, *lines[first + len(tree) :]]))


def _all_have_pointer(tree: list[tuple[int, str, str]], role: str) -> bool:
    own = [said for _, said, _ in tree if said.startswith(f"{role} ")]
    return bool(own) and all(_POINTER in said for said in own)
