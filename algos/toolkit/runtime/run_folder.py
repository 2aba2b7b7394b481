"""A run's folder, its logs and its wandb run."""

import json
import os
import platform
import subprocess
import time
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tiller.algos.toolkit.args import RunArgs, flatten
from tiller.algos.toolkit.runtime.stored import RUN_FORMAT, read_config
from tiller.common.errors import UserError
from tiller.common.files import read_json_lines, write_json, write_text
from tiller.common.plots import draw_curves
from tiller.envs.extensions import PLUGINS, REWARD_TERMS
from tiller.envs.interface import Interface

RECORDED_PACKAGES = ("tiller-rl", "torch", "numpy", "numba", "gymnasium", "onnxruntime")
# The first holds only what the seed decides, so that it is the same after a resume.
METRICS, TIMINGS = "metrics.jsonl", "timings.jsonl"
SCRIPT = "script.py"  # as it was when the run began
PRODUCTS = (METRICS, "policy.onnx", "result.json")


class RunFolder:
    def __init__(self, args: RunArgs, script: Path, interface: Interface) -> None:
        self._script, algorithm = script, script.stem
        self.folder = args.resume or _new_folder(args, algorithm)
        self._lock = FileLock(self.folder / ".lock")
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"another process is training in {self.folder}") from None
        self._args = args
        self._config: dict[str, Any] = {
            "format": RUN_FORMAT,
            "algorithm": algorithm,
            "args": json.loads(json.dumps(flatten(args) | {"resume": None}, default=str)),
            "vehicle": interface.vehicle.model_dump(),
            "versions": {"python": platform.python_version()} | _versions(),
            "plugins": os.environ.get(PLUGINS, ""),
            "reward_terms": list(REWARD_TERMS[args.env]),  # those that plugins add
            "commit": _commit(),
            "wandb_id": read_config(args.resume).get("wandb_id") if args.resume else None,
        }
        self._wandb: Any = None

    def start(self, rows: int) -> None:
        """Write the configuration, and drop any rows that were logged after the checkpoint."""
        (self.folder / "result.json").unlink(missing_ok=True)
        write_json(self.folder / "config.json", self._config)
        if not (self.folder / SCRIPT).exists() and self._script.is_file():
            write_text(self.folder / SCRIPT, self._script.read_text(encoding="utf-8"))
        for name in (METRICS, TIMINGS):
            path = self.folder / name
            lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
            write_text(path, "".join(lines[:rows]))
        if self._args.wandb != "disabled":
            self._wandb = self._start_wandb()
            if not self._wandb.offline:
                write_json(self.folder / "config.json", self._config | {"wandb_id": self._wandb.id})

    def log(self, metrics: dict[str, float], timings: dict[str, float]) -> None:
        for name, row in ((METRICS, metrics), (TIMINGS, {"step": metrics["step"]} | timings)):
            with (self.folder / name).open("a", encoding="utf-8") as log:
                log.write(json.dumps(row) + "\n")
        if self._wandb:
            self._wandb.log(metrics | timings, step=int(metrics["step"]))

    def conclude(self, result: dict[str, Any]) -> None:
        """Draw the curves and hand the results to wandb. result.json comes last, and marks a finished run."""
        draw_curves(read_json_lines(self.folder / METRICS), self.folder / "curves.png")
        if self._wandb:
            for world, summary in result["worlds"].items():
                self._wandb.summary.update({f"{world}/{name}": value for name, value in summary.items()})
            for name in result.keys() & ("success_rate", "mean_return"):
                self._wandb.summary[f"test/{name}"] = result[name]
            self._wandb.log_artifact(
                self.folder / "policy.onnx", name=f"policy-{self._wandb.id}", type="model"
            )
        write_json(self.folder / "result.json", result)

    def close(self, failed: bool) -> None:
        if self._wandb:
            self._wandb.finish(exit_code=int(failed))
        self._lock.release()

    def _start_wandb(self) -> Any:
        args = self._args
        online = args.wandb == "online" or "WANDB_SWEEP_ID" in os.environ
        if not online:
            os.environ["WANDB_ERROR_REPORTING"] = "false"
            os.environ["WANDB_DATA_DIR"] = str(self.folder.resolve() / "wandb")  # where artifacts wait
        import wandb

        # A resumed run goes on with its page. An agent names its runs itself.
        earlier = (
            self._config["wandb_id"] if args.wandb == "online" and "WANDB_RUN_ID" not in os.environ else None
        )
        try:
            return wandb.init(
                mode="online" if online else "offline",
                id=earlier,
                resume="allow" if earlier else None,
                project=args.wandb_project,
                entity=args.wandb_entity,
                group=args.wandb_group,
                name=self.folder.name,
                dir=self.folder,
                config=flatten(args) | {"algorithm": self._config["algorithm"]},
                settings=wandb.Settings(silent=not online, console="off", x_disable_stats=not online),
            )
        except wandb.Error as error:
            raise UserError(f"wandb could not start: {error}") from None


def check_nothing_to_lose(folder: Path) -> None:
    """Without a checkpoint a run can only start again, over whatever it had made."""
    if any(path.exists() and path.stat().st_size for path in (folder / name for name in PRODUCTS)):
        raise UserError(
            f"{folder} has no checkpoint.pt, so it cannot go on; to train further from its policy, "
            f"start a new run with --init-from {folder}"
        )


def _new_folder(args: RunArgs, algorithm: str) -> Path:
    if args.run_dir:
        args.run_dir.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith(".") for path in args.run_dir.iterdir()):
            raise UserError(f"{args.run_dir} is not empty; choose another --run-dir, or go on with --resume")
        return args.run_dir
    name = f"{args.env}-{algorithm}-seed{args.seed}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            if not folder.exists():
                raise
    return folder


def _versions() -> dict[str, str]:
    found = (distribution for name in RECORDED_PACKAGES for distribution in metadata.distributions(name=name))
    return {distribution.name: distribution.version for distribution in found}


def _commit() -> str | None:
    """Of a checkout; an installed Tiller has only its version."""
    root = Path(__file__).resolve().parents[3]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    except FileNotFoundError:
        return None
