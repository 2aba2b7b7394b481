"""One run of a sweep: its flags, its command and its process."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tiller import algos
from tiller.common.errors import UserError
from tiller.common.files import read_json
from tiller.common.flags import peek

# A flag's name, and the words that set it. Merging two of these lets the later setting win.
Flags = dict[str, list[str]]
Program = tuple[str, ...]  # what follows `python`: a script, or -m and a module

ARM_NAME = re.compile(r"\w[\w.,=+-]{0,149}")
DEFAULT_SEED = "1"
POLL_S = 0.5
# A sweep file may change how often its runs are validated. One that has begun keeps its own setting.
KEPT_ON_RESUME = ("validate-every",)
# The shipped sweeps of the papers' settings turn these off, which a run of 0.2.0 could not.
ADDED_TO_SWEEPS = ("saturation-weight",)


@dataclass(frozen=True)
class Job:
    arm: str
    seed: int
    program: Program
    flags: Flags

    @property
    def name(self) -> str:
        return run_name(self.arm, self.seed)

    def command(self, folder: Path) -> list[str]:
        """Starts the run in `folder`, or goes on with the one that is there."""
        flags = {"wandb-group": [f"--wandb-group={self.arm}"]} | self.flags
        if begun(folder):
            stored = read_json(folder / "config.json").get("args", {})
            kept = KEPT_ON_RESUME + tuple(it for it in ADDED_TO_SWEEPS if it.replace("-", "_") not in stored)
            flags = {name: words for name, words in flags.items() if name not in kept}
        place = [f"--resume={folder}"] if begun(folder) else [f"--arm={self.arm}", f"--run-dir={folder}"]
        return [sys.executable, *self.program, *words_of(flags), f"--seed={self.seed}", *place]


Trainer = Callable[[Job, Path, Callable[[], bool]], int | None]  # `train`, or a stand-in for it


def run_name(arm: str, seed: int) -> str:
    return f"{arm}-seed{seed}"


def group_flags(words: Iterable[str]) -> Flags:
    flags: Flags = {}
    name = ""
    for word in words:
        if word.startswith("--"):
            name = word[2:].partition("=")[0].replace("_", "-").removeprefix("no-")
        if not name:
            raise UserError(f"{word!r} is not a flag, and follows none")
        flags.setdefault(name, []).append(word)
    return flags


def words_of(flags: Flags) -> list[str]:
    return [word for words in flags.values() for word in words]


def make_job(arm: str, program: Program, flags: Flags) -> Job:
    if not ARM_NAME.fullmatch(arm):
        raise UserError(f"{arm!r} cannot name an arm's folder: use up to 150 letters, digits and hyphens")
    if placed := flags.keys() & {"run-dir", "resume"}:
        raise UserError(f"--{min(placed)} cannot be given to a sweep's runs: each gets its own folder")
    if "arm" in flags:
        raise UserError("--arm would make one arm of all the runs; choose among the file's with --arms")
    flags = dict(flags)
    seed = peek("seed", flags.pop("seed", [])) or DEFAULT_SEED
    if not re.fullmatch(r"[0-9]{1,10}", seed):
        raise UserError(f"seed {seed} is not a whole number")
    return Job(arm, int(seed), program, flags)


def split_arm(flags: Flags) -> tuple[list[str], Flags]:
    """Take `arm` out of the flags. Returns its name, if it was there, and its own flags."""
    if "arm" not in flags:
        return [], {}
    text = peek("arm", flags.pop("arm")) or ""
    try:
        arm, *words = shlex.split(text)
    except ValueError:
        raise UserError(f"arm {text!r} must be a name and then flags, with any quotes closed") from None
    return [arm], group_flags(words)


def launched_job(arm: str, flags: Flags) -> Job:
    """The run of the script that the flag `trainer` names."""
    flags = dict(flags)
    return make_job(arm, _trainer(peek("trainer", flags.pop("trainer", [])) or ""), flags)


def script(path: str) -> Program:
    if not Path(path).is_file():
        raise UserError(f"there is no script {path} in {Path.cwd()}")
    return (path,)


def _trainer(name: str) -> Program:
    if name.endswith(".py"):
        return script(name)
    shipped = sorted(path.stem for path in Path(algos.__file__).parent.glob("[a-z]*.py"))
    if name not in shipped:
        raise UserError(f"trainer {name!r} is neither a .py file nor one of {', '.join(shipped)}")
    return "-m", f"{algos.__name__}.{name}"


def begun(folder: Path) -> bool:
    return (folder / "config.json").exists()


def finished(folder: Path) -> bool:
    return (folder / "result.json").exists()


def log_of(folder: Path) -> Path:
    """Beside the run's folder, since a trainer wants that empty."""
    return folder.parent / "logs" / f"{folder.name}.log"


def train(job: Job, folder: Path, should_stop: Callable[[], bool]) -> int | None:
    """The trainer's exit status, or None if it was told to stop. It saves a checkpoint when it is."""
    if should_stop():
        return None
    log = log_of(folder)
    log.parent.mkdir(parents=True, exist_ok=True)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # runs go side by side; --threads wins over this
    with (
        log.open("ab") as output,
        subprocess.Popen(
            job.command(folder), stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=one_thread
        ) as run,
    ):
        try:
            while not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    return run.wait(POLL_S)
        finally:
            run.terminate()
    return None
