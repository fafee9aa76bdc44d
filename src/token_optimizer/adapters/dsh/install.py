"""Putting the bundle into a DSH profile and taking it out, with neither Node nor pnpm."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from token_optimizer.errors import TokenOptimizerError
from token_optimizer.settings import ROW

BUNDLE = Path(__file__).parent / "bundle"
RECEIPT = "installed.json"
"""The file beside the copied bundle that names our Python and holds the original manifest."""
_BOOT_SECONDS = 120


class DshError(TokenOptimizerError):
    """DSH or one of its profiles is not as it must be."""


@dataclass(frozen=True)
class Profile:
    home: Path
    name: str

    @classmethod
    def named(cls, name: str) -> Profile:
        if name in ("", "..", "node_modules") or Path(name).name != name:
            raise DshError(f"{name!r} is not the name of a profile, such as web, headless or sdk")
        home = os.environ.get("DSH_HOME", "").strip() or "~/.dsh"
        return cls(Path(home).expanduser().absolute(), name)

    @property
    def manifest(self) -> Path:
        return self.home / "profiles" / self.name / "package.json"

    @property
    def bundle(self) -> Path:
        return self.manifest.parent / "node_modules" / ROW

    def receipt(self) -> dict[str, str]:
        """What `install` recorded. Empty if our bundle is not there."""
        try:
            return dict(json.loads((self.bundle / RECEIPT).read_bytes()))
        except (OSError, ValueError):
            return {}

    def read(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads(self.manifest.read_bytes())
            listed = isinstance(bundles(manifest), list)
        except ValueError as error:
            raise DshError(f"{self.manifest} is not JSON: {error}") from None
        except (LookupError, TypeError):
            listed = False
        if not listed:
            raise DshError(f"{self.manifest} has no list at dsh.profile.bundles")
        return manifest

    def has_namesake(self) -> bool:
        """Whether the TypeScript plugin, whose package has the name of ours, is installed."""
        return ROW in (self.read().get("dependencies") or ())

    def run(
        self, *arguments: str, patches: Sequence[Path] = ()
    ) -> subprocess.CompletedProcess[str]:
        """Run DSH on this profile, cut off from every model, server and outside host."""
        quiet = (self.bundle if self.receipt() else BUNDLE) / "probe.patch.yml"
        layers = [f"--patch={patch}" for patch in (*patches, quiet)]
        try:
            return subprocess.run(
                [*_command(), "--profile", self.name, *layers, *arguments],
                env={**os.environ, "DSH_HOME": str(self.home), "DSH_TELEMETRY_DISABLED": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_BOOT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise DshError(f"DSH did not start within {_BOOT_SECONDS} seconds") from None


def bundles(manifest: Any) -> Any:
    return manifest["dsh"]["profile"]["bundles"]


def install(profile: Profile) -> None:
    """Copy the bundle and list it. Doing so again updates the copy."""
    if not profile.manifest.exists():
        made = profile.run("--dump-config")  # DSH makes a shipped profile on first use.
        if not profile.manifest.exists():
            raise DshError(f"there is no profile at {profile.manifest.parent}\n{cause(made)}")
    if profile.has_namesake():
        raise DshError(
            f"the TypeScript plugin {ROW} is installed in this profile. Its archive and settings "
            f"carry over; remove it first with `dsh plugin --profile {profile.name} remove {ROW}`"
        )
    manifest = profile.read()
    found = profile.receipt().get("manifest", "")
    if ROW not in bundles(manifest):
        found = profile.manifest.read_bytes().decode(errors="replace")
    _remove(profile.bundle)
    shutil.copytree(BUNDLE, profile.bundle, copy_function=shutil.copyfile)
    receipt = {"python": sys.executable, "manifest": found}
    (profile.bundle / RECEIPT).write_text(json.dumps(receipt), encoding="utf-8")
    if ROW not in bundles(manifest):
        bundles(manifest).append(ROW)
        _replace(profile.manifest, _dumped(manifest))


def uninstall(profile: Profile) -> bool:
    """Undo `install`, keeping later changes to the profile. Returns whether it was installed."""
    if not profile.manifest.exists() or profile.has_namesake():
        return False
    manifest, receipt = profile.read(), profile.receipt()
    if listed := ROW in bundles(manifest):
        bundles(manifest).remove(ROW)
        found = receipt.get("manifest") or "null"
        unchanged = json.loads(found.encode()) == manifest
        _replace(profile.manifest, found if unchanged else _dumped(manifest))
    _remove(profile.bundle)
    with suppress(OSError):  # Other packages live there too.
        profile.bundle.parent.rmdir()
    return listed or bool(receipt)


def cause(run: subprocess.CompletedProcess[str]) -> str:
    """What DSH complained of, without its stack traces."""
    lines = (line for line in run.stderr.splitlines() if not line.lstrip().startswith("at "))
    return "\n".join(line[:300] for line in lines if line.strip())[:3000]


def _command() -> list[str]:
    if find_spec("deepseek_harness_runtime"):
        return [sys.executable, "-P", "-c", "from deepseek_harness_runtime import main; main()"]
    if found := shutil.which("dsh"):
        return [found]
    raise DshError("DSH was not found: put `dsh` on PATH, or `pip install deepseek-harness-sdk`")


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def _dumped(manifest: dict[str, Any]) -> str:
    return json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"


def _replace(path: Path, text: str) -> None:
    """Replace a file atomically, as a half-written manifest would keep the profile from booting."""
    path = path.resolve()
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    temporary.write_bytes(text.encode())
    shutil.copymode(path, temporary)
    temporary.replace(path)
