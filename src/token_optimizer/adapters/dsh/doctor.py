"""Finding out why the plugin does not work in a profile. DSH itself only warns, or says nothing."""

from __future__ import annotations

import filecmp
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from token_optimizer.adapters.dsh.install import BUNDLE, DshError, Profile, bundles, cause
from token_optimizer.measure import vocabularies
from token_optimizer.settings import ROW

_RIVAL = re.compile(
    r"compress|compact|headroom|prun(e|ing)|(?<![a-z])trim|token-?(optimi|sav)", re.I
)
_SKIPPED = re.compile(r'\[(.*)\] patch: ((?:entry|name mismatch for) "[^"]*token.?optimi.*)', re.I)
_PROBE = re.compile(r"^token-optimizer-probe (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]
    detail: str


def examine(profile: Profile, patches: tuple[Path, ...] = ()) -> list[Finding]:
    """Check the files, then boot DSH. `patches` are those that the user starts DSH with."""
    findings = [_files(profile)]
    if findings[0].status != "problem":
        dumped = profile.run("--dump-config", patches=patches)
        if dumped.returncode:
            return [*findings, Finding("profile", "problem", cause(dumped))]
        # The base loader leaves every value as text, `!!js` expressions included.
        rows = list(_enabled(yaml.load(dumped.stdout, yaml.BaseLoader)))
        findings += [_activation(profile, patches, rows), _rivals(rows), _tokenizers(profile)]
        findings += _skipped(dumped.stderr)
    return findings


def _files(profile: Profile) -> Finding:
    advice = f"run `token-optimizer dsh install --profile {profile.name}`"
    receipt = profile.receipt()
    try:
        listed = profile.manifest.exists() and ROW in bundles(profile.read())
    except DshError as error:
        return Finding("bundle", "problem", str(error))
    if listed and profile.has_namesake():
        problem = "the TypeScript plugin of the same name is installed; remove it, then"
    elif not listed:
        problem = f"not installed in {profile.manifest.parent};"
    elif not receipt:
        problem = "listed, but its files are gone (pnpm removes what it did not install);"
    elif not Path(receipt["python"]).exists():
        problem = f"its Python, {receipt['python']}, is gone;"
    else:
        names = [path.name for path in BUNDLE.iterdir()]
        if filecmp.cmpfiles(BUNDLE, profile.bundle, names, shallow=False)[0] == names:
            return Finding("bundle", "ok", f"{profile.bundle}, run by {receipt['python']}")
        problem = "the installed copy is not that of this version;"
    return Finding("bundle", "problem", f"{problem} {advice}")


def _activation(profile: Profile, patches: tuple[Path, ...], rows: list[Any]) -> Finding:
    if not any(row.get("id") == ROW for row in rows):
        return Finding("activation", "problem", f"a patch disables the row {ROW}")
    booted = profile.run(patches=patches)
    found = _PROBE.search(booted.stdout)
    if not (report := found and json.loads(found[1])):
        return Finding("activation", "problem", f"DSH did not start the plugin:\n{cause(booted)}")
    if report["problem"]:
        return Finding("activation", "problem", f"nothing will be cut: {report['problem']}")
    return Finding("activation", "ok", "DSH starts the plugin, and its settings are valid")


def _skipped(complaints: str) -> Iterator[Finding]:
    """Rows that seem meant for us. DSH starts without them, and says nothing."""
    for path, complaint in _SKIPPED.findall(complaints):
        detail = f"DSH skips a row of {path}: {complaint}. Ours has the id {ROW}, and needs no name"
        yield Finding("patches", "warning", detail)


def _rivals(rows: list[Any]) -> Finding:
    """Look for other compression plugins, by name, as nothing else shows what a plugin does."""
    others = (row for row in rows if not row.get("name", "").startswith("@deepseek-ai/"))
    rivals = [
        f"{row.get('id')} ({row.get('name')})"
        for row in others
        if row.get("id") not in (ROW, f"{ROW}-expressions", "token-optimizer-probe")
        and not row.get("group")
        and _RIVAL.search(f"{row.get('id')} {'/'.join(row.get('name', '').split('/')[-2:])}")
    ]
    if not rivals:
        return Finding("other plugins", "ok", "none is named like a compression plugin")
    advice = "what such a plugin cuts first cannot be archived, so remove or disable it"
    return Finding("other plugins", "warning", f"{', '.join(rivals)} may also compress; {advice}")


def _tokenizers(profile: Profile) -> Finding:
    if all(each.path.is_file() for each in vocabularies.pinned(profile.home)):
        return Finding("tokenizers", "ok", "DeepSeek's are downloaded")
    detail = (
        "DeepSeek's are missing, so counts are estimates, and the profiles that need exact ones "
        "cut nothing; run `install` again where the Hugging Face Hub can be reached"
    )
    return Finding("tokenizers", "warning", detail)


def _enabled(rows: Any) -> Iterator[dict[str, Any]]:
    """The rows that run, with those inside groups and presets."""
    for row in rows if isinstance(rows, list) else ():
        if isinstance(row, dict) and row.get("disabled") != "true":
            yield row
            config = row.get("config")
            yield from _enabled(config.get("plugins") if isinstance(config, dict) else config)
