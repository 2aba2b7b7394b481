"""sweep.json: a sweep's arms in order, and the flags that each run began under."""

import json
import re
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from tiller.benchmarks.sweeping.jobs import KEPT_ON_RESUME, Job, begun
from tiller.common.errors import UserError
from tiller.common.files import read_json, write_json

MANIFEST = "sweep.json"
# Flags that say where a run goes and how it is watched, and not what it is.
INCIDENTAL = ("arm", "seed", "run_dir", "resume", "device", "threads", "watch", "checkpoint_seconds")


def incidental(flag: str) -> bool:
    return flag.replace("-", "_") in INCIDENTAL or flag.startswith("wandb")


def arm_order(root: Path) -> list[str]:
    """Empty if `root` is no sweep's folder."""
    return list(_read(root).get("arms", []))


def enrol(root: Path, jobs: list[Job], arms: list[str], shipped_flags: Collection[str]) -> None:
    """Note each run's flags, so that one begun under others is never taken for it.

    `shipped_flags` come from a file of Tiller's own, which gains a line when a trainer gains a flag.
    """
    runs = _read(root).get("runs", {})
    for job in jobs:
        now = _noted(job)
        if job.name in runs and begun(root / job.name):
            _check_unchanged(root / job.name, runs[job.name], now, shipped_flags)
        else:
            runs[job.name] = now
    write_json(root / MANIFEST, {"arms": arms, "runs": runs})


def claim(root: Path, job: Job) -> Path:
    """A folder for a run that wandb's agent starts. The agent gives one arm's name to many settings."""
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".claim-lock"):
        manifest, now = _read(root), _noted(job)
        runs = manifest.setdefault("runs", {})
        names = (job.name if number == 1 else f"{job.name}-{number}" for number in count(1))
        name = next(it for it in names if runs.setdefault(it, now) == now)
        write_json(root / MANIFEST, manifest)
    return root / name


def _noted(job: Job) -> dict[str, str]:
    return {"program": Path(job.program[-1]).name} | {
        f"--{name}": _value_text(words) for name, words in job.flags.items() if not incidental(name)
    }


def _read(root: Path) -> dict[str, Any]:
    return read_json(root / MANIFEST) if (root / MANIFEST).exists() else {}


def _check_unchanged(
    folder: Path, noted: dict[str, str], now: dict[str, str], shipped_flags: Collection[str]
) -> None:
    trained_with = read_json(folder / "config.json").get("args", {})
    before = {f"--{name.replace('_', '-')}": str(value) for name, value in trained_with.items()} | noted
    for flag in noted | now:
        name = flag.removeprefix("--")
        if name in KEPT_ON_RESUME or (flag not in before and name in shipped_flags):
            continue
        if flag not in before or flag not in now or _meaning(before[flag]) != _meaning(now[flag]):
            old, new = (json.dumps(it[flag]) if flag in it else "unset" for it in (before, now))
            raise UserError(
                f"{folder} was begun with {flag} {old}, which is now {new}; "
                "give the same flags, or another --run-dir"
            )


def _value_text(words: list[str]) -> str:
    """What follows the flag, with or without an equals sign. A bare switch stands for itself."""
    flag, *values = words
    return " ".join([*flag.split("=", 1)[1:], *values]) or flag


def _meaning(text: str) -> list[str]:
    """Equal for two spellings of one value: 2e6 and 2000000, a b and ['a', 'b'], --no-muon and false."""
    if text.startswith("--"):
        text = str(not text.startswith(("--no-", "--no_")))
    return [_item(word) for word in re.findall(r"""[^\s,'"()\[\]]+""", text)]


def _item(word: str) -> str:
    try:
        return str(float(word))
    except ValueError:
        return word.lower() if word.lower() in ("true", "false") else word
