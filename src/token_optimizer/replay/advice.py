"""What to do to get the saving that a replay shows."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from token_optimizer import settings
from token_optimizer.replay.report import Figures, saving

_PROXY = "proxy {} --port 8787"
_COMMANDS = {
    "claude-code": "run {} claude",
    "codex": "run {} codex",
    "opencode": "run {} opencode",
    "dsh": "dsh install {} --profile web",
    "gemini-cli": None,
}
"""The command for each log format, with `{}` for options. Any other agent uses the proxy."""
_REMARKS = {
    "run {} claude": "A Claude subscription is left unchanged, as Anthropic's terms are unclear. "
    "To change it all the same, put --rewrite-subscription before `claude`.",
    "dsh install {} --profile web": "In place of `web`, name the DSH profile that you use.",
    _PROXY: "Then give your agent http://127.0.0.1:8787 as its base URL (with /v1 for OpenAI's "
    "APIs), and `token-optimizer mcp` as an MCP server.",
}
_NO_WAY = "Gemini CLI cannot use token-optimizer: the proxy does not speak Gemini's API."


@dataclass(frozen=True)
class Setup:
    """What the user has configured."""

    profile: str
    home: Path
    patches: Sequence[Path]


class Advice:
    """`command` is for the agent that would have saved most. `remarks` go after it."""

    def __init__(self, report: Figures, setup: Setup, is_sample: bool) -> None:
        self._setup, self._profile = setup, report["profile"]
        self._ways = [_COMMANDS["claude-code"]] if is_sample else _ways(report["sessions"])
        self._commands = [self._written(way) for way in self._ways if way]
        self.command = next(iter(self._commands), None)
        self.remarks = list(self._remarks())

    def _written(self, way: str) -> str:
        options = shlex.join(
            word for path in self._setup.patches for word in ("--patch", str(path))
        )
        before, after = way.split(" {} ")
        return " ".join(filter(None, ["token-optimizer", before, options, after]))

    def _remarks(self) -> Iterator[str]:
        setup = self._setup
        if self.command and self._profile != setup.profile:
            file = setup.patches[-1] if setup.patches else setup.home / "cordis.patch.yml"
            row = f"- {{id: {settings.ROW}, config: {{profile: {self._profile}}}}}"
            yield f"First change the profile from {setup.profile}, in {file}: `{row}`"
        if remark := _REMARKS.get(next(filter(None, self._ways), "")):
            yield remark
        if others := self._commands[1:]:
            yield f"For your other agents: {', '.join(f'`{each}`' for each in others)}."
        if None in self._ways:
            yield _NO_WAY


def _ways(sessions: Sequence[Figures]) -> list[str | None]:
    """The commands of the agents that saved anything, the largest saving first."""
    saved: defaultdict[str | None, float] = defaultdict(float)
    for each in sessions:
        saved[_COMMANDS.get(each["format"], _PROXY)] += saving(each) or 0
    ranked = sorted(saved, key=saved.__getitem__, reverse=True)
    return [way for way in ranked if saved[way] >= 0]
