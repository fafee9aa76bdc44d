"""What a call was for, as far as its tool's name and its shell command tell."""

from __future__ import annotations

import re
from collections.abc import Iterator

from token_optimizer.reducers.output import Output

_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_WORD = re.compile(
    r"""\d?>&\d|&&|\|\||[|;&\n()]|\d?>>?|(?:'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|[^\s|;&()>])++""",
    re.DOTALL,
)
_ENDS = {"&&", "||", ";", "&", "\n", "(", ")"}
_LEAD_INS = re.compile(r"\w+=.*|sudo|env|time|timeout|command|rtk|xargs|do|then|else|\{|-.*|\d+s?")
_SHELLS = {"sh", "bash", "zsh", "pwsh", "powershell"}
_SEARCHERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack", "select-string"}
_LONGEST = 20_000


def tool_words(output: Output) -> set[str]:
    """The words of the tool's name: `mcp__fs__readFile` has mcp, fs, read and file."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", output.tool)}


def pipelines(command: str) -> Iterator[list[list[str]]]:
    """Each pipeline that prints something, as the words of its stages, program first."""
    stages: list[list[str]] = [[]]
    for word in [*_WORD.findall(_HEREDOC.sub(r"\2", command[:_LONGEST])), ";"]:
        if word == "|":
            stages.append([])
        elif word not in _ENDS:
            if stages[-1] or not _LEAD_INS.fullmatch(word):
                stages[-1].append(word)
        else:
            yield from _unwrapped([stage for stage in stages if stage])
            stages = [[]]


def _unwrapped(stages: list[list[str]]) -> Iterator[list[list[str]]]:
    stages = [[_program(stage[0]), *map(_unquoted, stage[1:])] for stage in stages]
    if not stages or {">", ">>"} & set(stages[-1]):
        return
    for program, *words in stages:
        if program in _SHELLS and len(words) > 1 and words[0].startswith("-"):
            yield from pipelines(" ".join(words[1:]).replace(program, ""))
        elif "-exec" in words:
            yield from pipelines(" ".join(words[words.index("-exec") + 1 :]).replace("-exec", ""))
    yield stages


def _program(word: str) -> str:
    return re.split(r"[/\\]", _unquoted(word))[-1].lower().removesuffix(".exe")


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" and word[0] == word[-1] else word


def search_words(output: Output) -> list[str]:
    """The plain words in the pattern of a search."""
    patterns = [str(output.arguments.get(key, "")) for key in ("pattern", "query")]
    for program, *words in (stage for stages in pipelines(output.command) for stage in stages):
        if program in _SEARCHERS:
            patterns += [word for word in words if not word.startswith("-")][:1]
    return re.findall(r"(?<!\\)\w{3,}", " ".join(patterns))[:20]


def searches(output: Output) -> bool:
    """Whether the call searched files other than logs, rather than filtered a program."""
    if re.search(r"\.(?:log|jsonl|csv)\b|/log/", output.command or str(output.arguments)):
        return False
    return (
        bool(tool_words(output) & {"grep", "rg", "ripgrep"})
        or any(
            stages[0][0] in _SEARCHERS
            or stages[0][:2] == ["git", "grep"]
            or (stages[0][0] in {"find", "fd"} and any(stage[0] in _SEARCHERS for stage in stages))
            for stages in pipelines(output.command)
        )
        or {"search", "files"} <= tool_words(output)
    )
