"""HTML from the templates. Every value is escaped, so a user's text stays text."""

from __future__ import annotations

import base64
import hashlib
from datetime import datetime
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from token_optimizer.measure.report import counted, percent, short_count, short_money
from token_optimizer.measure.spending import PARTS

_PICTURES = {
    **{code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"},
    **dict.fromkeys((*range(0x7F, 0xA0), *range(0xD800, 0xE000)), 0xFFFD),
}


def render(template: str, live: bool = False, **values: object) -> str:
    """Render a template. A `live` page asks the server for changes."""
    return _templates().get_template(template).render(values, live=live)


def visible(text: str) -> str:
    """`text` with a symbol for each character that a page would hide or a terminal would obey."""
    return text.replace("\r\n", "\n").translate(_PICTURES)


def policy(live: bool) -> str:
    """The Content-Security-Policy: the page's own style and script, and nothing else."""
    rules = ["default-src 'none'", "base-uri 'none'", "form-action 'self'", "img-src data:"]
    rules.append(f"style-src {_digest('style.css')}")
    rules += [f"script-src {_digest('live.js')}", "connect-src 'self'"] if live else []
    return "; ".join(rules)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    templates.globals.update(asset=_asset, policy=policy, PARTS=PARTS)
    templates.filters.update(
        counted=counted,
        percent=percent,
        short=short_count,
        money=short_money,
        commas="{:,}".format,
        when=lambda seconds: f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}",
        tone=lambda saving: "" if not saving else "good" if saving > 0 else "bad",
    )
    return templates


@cache
def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("templates", name).read_text(encoding="utf-8"))


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"
