"""Checking a mapping with `schema`, in messages that name the key and the fix."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from schema import And, Or, Schema, SchemaError, Use

from token_optimizer.errors import ConfigError

MAX_INTEGER = 2**53 - 1


class BadKey(ConfigError):
    """One key is wrong. A caller that knows the file and the row adds them to the message.

    `facts` is the problem as data, for a form to put in its own words: a `kind`, and its numbers.
    `others` are the further mistakes that the same check found.
    """

    def __init__(self, key: str, problem: str, **facts: Any) -> None:
        super().__init__(f"key '{key}' {problem}")
        self.key, self.problem, self.facts = key, problem, facts
        self.others: list[BadKey] = []


@dataclass(frozen=True)
class Rule:
    """A `schema` validator, and the words for what it accepts."""

    expects: str
    validator: Any
    facts: Mapping[str, Any] = field(default_factory=dict)

    def check(self, key: str, value: Any) -> Any:
        try:
            return Schema(self.validator).validate(value)
        except SchemaError:
            problem = f"must be {self.expects}, not {reprlib.repr(value)}"
            raise BadKey(key, problem, **self.facts) from None


Check = Callable[[str, Any], Any]


def integer(least: int, most: int = MAX_INTEGER) -> Check:
    span = f"from {least} to {'2^53 - 1' if most == MAX_INTEGER else most}"
    facts = {"kind": "integer", "least": least, "most": most}
    return Rule(f"an integer {span}", And(int, lambda value: least <= value <= most), facts).check


def number(expects: str, accepts: Callable[[float], bool], **facts: Any) -> Check:
    return Rule(expects, And(Or(int, float), math.isfinite, accepts), facts).check


def one_of(*names: str) -> Check:
    def check(key: str, value: Any) -> Any:
        expects = f"one of {', '.join(names)}{nearest(value, names)}"
        return Rule(expects, And(str, Use(str.lower), Or(*names))).check(key, value)

    return check


def mapping(checks: Mapping[str, Check], required: Iterable[str] = ()) -> Check:
    def check(key: str, value: Any) -> dict[str, Any]:
        given = Rule("a mapping", dict).check(key, value)
        return check_keys(given, checks, required, prefix=f"{key}.")

    return check


def by_name(item: Check) -> Check:
    """A mapping whose keys the user chooses."""

    def check(key: str, value: Any) -> dict[str, Any]:
        given = Rule("a mapping", dict).check(key, value)
        return {name(key, each): item(f"{key}.{each}", given[each]) for each in given}

    return check


def list_of(item: Check) -> Check:
    def check(key: str, value: Any) -> list[Any]:
        items = Rule("a list", list).check(key, value)
        return [item(f"{key}[{index}]", each) for index, each in enumerate(items)]

    return check


boolean = Rule("true or false", bool).check
string = Rule("text", str).check
name = Rule("text that is not blank", And(str, str.strip, lambda text: "\0" not in text)).check
ratio = number("a number above 0 and at most 1", lambda value: 0 < value <= 1, kind="share")


def check_keys(
    given: Mapping[Any, Any],
    checks: Mapping[str, Check],
    required: Iterable[str] = (),
    prefix: str = "",
) -> dict[str, Any]:
    """`given` with each value checked. Unknown and missing keys are errors."""
    mistakes = [
        BadKey(f"{prefix}{key}", f"is unknown{nearest(key, checks)}", kind="unknown")
        for key in given
        if key not in checks
    ]
    mistakes += [BadKey(f"{prefix}{key}", "is missing") for key in required if key not in given]
    checked = {}
    for key in filter(checks.__contains__, given):
        try:
            checked[key] = checks[key](f"{prefix}{key}", given[key])
        except BadKey as mistake:
            mistakes += [mistake, *mistake.others]
    if mistakes:
        mistakes[0].others = mistakes[1:]
        raise mistakes[0]
    return checked


def nearest(word: object, known: Iterable[str]) -> str:
    """A hint that names the closest of `known`, or nothing."""
    spellings = {each.lower(): each for each in known}
    if not isinstance(word, str) or word in spellings.values():
        return ""
    from difflib import get_close_matches

    close = get_close_matches(word.lower()[:100], spellings, n=1)
    return f" (did you mean '{spellings[close[0]]}'?)" if close else ""
