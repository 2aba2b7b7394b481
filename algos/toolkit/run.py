"""One training run: everything round a script's loop that is not the algorithm."""

import errno
import math
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.args import RunArgs
from tiller.algos.toolkit.curriculum import Curriculum
from tiller.algos.toolkit.envs import TorchEnvs
from tiller.algos.toolkit.runtime import shipping
from tiller.algos.toolkit.runtime.checkpoint import (
    Saved,
    load_checkpoint,
    restore,
    save_checkpoint,
)
from tiller.algos.toolkit.runtime.display import Display
from tiller.algos.toolkit.runtime.export import TorchPolicy
from tiller.algos.toolkit.runtime.machine import keep_freed_memory, spare_the_collector, usable_device
from tiller.algos.toolkit.runtime.run_folder import RunFolder, check_nothing_to_lose
from tiller.algos.toolkit.runtime.stored import read_config
from tiller.algos.toolkit.runtime.threads import Learner, Result
from tiller.algos.toolkit.runtime.validation import Validator
from tiller.algos.toolkit.runtime.warm_start import take_weights, vehicle_to_keep
from tiller.common.errors import INTERRUPTED_STATUS, UserError
from tiller.envs.core.jit import SOURCES_DIGEST, announce_compiling
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle

LOG_ROWS = 1000  # at most, over a run


class Run:
    """A context manager. Call `start` once, `log` after each update while `going`, then `finish`."""

    def __init__(self, args: RunArgs, script: str) -> None:
        self.args = args
        self.device = usable_device(args.device)
        torch.manual_seed(args.seed)
        announce_compiling()
        keep_freed_memory()
        spare_the_collector()
        self._script = Path(script)
        self._algorithm = self._script.stem
        # A resumed run keeps its vehicle, whatever has become of the file.
        vehicle = (
            Vehicle.model_validate(read_config(args.resume)["vehicle"])
            if args.resume
            else vehicle_to_keep(args)
        )
        simulator = TASKS[args.env].simulator(args.num_envs, args.task, vehicle)
        self._learner = Learner(simulator, args.threads, args.action_repeat)
        self.interface = simulator.interface
        self._display = Display(args, simulator)
        self.envs = TorchEnvs(simulator, self.device, self._after_step)
        self._validator = Validator(args, self.interface)
        self._folder: RunFolder | None = None
        self._counts: dict[str, Any] = {
            "steps": 0,
            "rows": 0,
            "episodes": 0,
            "seconds": 0.0,
            "stopped": False,
        }
        self._handlers: dict[int, Any] = {}
        self._interrupted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._leave_loop()
        if self._folder:
            self._folder.close(failed=error is not None)
            if isinstance(error, KeyboardInterrupt):
                steps, command = self._counts["steps"], self._resume_command()
                print(f"Stopped and saved at step {steps:,}. Go on with:\n  {command}", file=sys.stderr)
                sys.exit(INTERRUPTED_STATUS)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise UserError(
                    f"the disk that holds {self.folder} is full. Make room, and go on from the last "
                    f"checkpoint with: {self._resume_command()}"
                ) from None
        if isinstance(error, FloatingPointError):
            raise UserError(
                f"{error} is not finite at step {self.envs.steps:,}; the last good checkpoint is kept in "
                f"{self.folder}. Try a lower learning rate"
            ) from None

    @property
    def folder(self) -> Path:
        assert self._folder, "call start first"
        return self._folder.folder

    @property
    def progress(self) -> float:
        """The share of the run that is done."""
        return min(self.envs.steps / self.args.total_steps, 1.0)

    @property
    def going(self) -> bool:
        # A run stops only at a logged row, where nothing waits to be tallied.
        return self._counts["steps"] < self.args.total_steps and not self._counts["stopped"]

    def choice_count(self) -> int:
        """How many discrete actions there are, for an algorithm that needs them."""
        if not self.interface.choices:
            raise UserError(
                f"{self._algorithm} needs discrete actions, and these options give continuous ones"
            )
        return len(self.interface.choices)

    def action_size(self) -> int:
        """How many continuous actions there are, for an algorithm that needs them."""
        if self.interface.choices:
            raise UserError(
                f"{self._algorithm} needs continuous actions, and these options give discrete ones"
            )
        return len(self.interface.actions)

    def start(
        self,
        agent: nn.Module,
        curriculum: Curriculum | None = None,
        memory: Tensor | None = None,
        **parts: Saved,
    ) -> None:
        """Name what a checkpoint holds, and fill it in from --resume or --init-from.

        `agent` is the network to export, and `memory` its recurrent state, which changes in place.
        """
        args = self.args
        self._agent, self._memory = agent, memory
        self._curriculum = curriculum or Curriculum("none", self.envs.simulator.lessons)
        self._parts: dict[str, Saved] = {"agent": agent, "curriculum": self._curriculum, **parts}
        for trial in shipping.closing_trials(args, TorchPolicy(agent, self.interface)).values():
            trial.simulator(1)  # a mistake in these flags should not wait for the end
        self.envs.simulator.lesson = self._curriculum.lesson
        self.envs.reset(args.seed)
        resuming = args.resume and (args.resume / "checkpoint.pt").exists()
        if args.resume and not resuming:
            check_nothing_to_lose(args.resume)
        if args.init_from and not resuming:
            take_weights(args.init_from, self._parts, self.envs)
        self._folder = RunFolder(args, self._script, self.interface)
        if resuming:
            self._load()
        self._folder.start(self._counts["rows"])
        self._save()
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                it: signal.signal(it, self._interrupt) for it in (signal.SIGINT, signal.SIGTERM)
            }
        print(f"Training in {self.folder}", file=sys.stderr)
        self._display.start(self.envs.steps)
        self._clock = time.perf_counter()

    def in_background(self, update: Callable[[], Result]) -> Future[Result]:
        """Start an update beside what the script does next, or with one thread, do it now.

        The two must share no tensor that either writes. Then the result is the same both ways.
        """
        return self._learner.submit(update)

    def log(self, **losses: Tensor | float) -> None:
        """Log, validate and save as each falls due. Call it between updates."""
        args, counts, steps = self.args, self._counts, self.envs.steps
        if steps - counts["steps"] < args.total_steps / LOG_ROWS and steps < args.total_steps:
            return
        figures = {f"train/{name}": float(value) for name, value in losses.items()}
        for name, value in figures.items():
            if not math.isfinite(value):
                raise FloatingPointError(name)
        tally = self.envs.tally()
        counts["episodes"] += tally["episodes"]
        row = {"step": steps, "lesson": self.envs.simulator.lesson + 1, "total_episodes": counts["episodes"]}
        took_s = time.perf_counter() - self._clock
        counts["seconds"] += took_s
        speed = (steps - counts["steps"]) / took_s
        if self._validator.due(counts["steps"], steps):
            summary = self._validator.validate(self._agent, self.folder / "rollouts" / f"{steps:010}.gif")
            figures |= {f"validation/{name}": value for name, value in summary.items()}
            target = args.stop_at_success
            if target is not None and "success_rate" not in summary:
                raise UserError(f"--stop-at-success: {args.env} has only a return, and no success rate")
            counts["stopped"] = target is not None and summary["success_rate"] >= target
        assert self._folder
        self._folder.log(row | tally | figures, {"seconds": counts["seconds"], "steps_per_second": speed})
        self._display.show_progress(steps, tally, speed)
        counts["steps"], counts["rows"] = steps, counts["rows"] + 1
        overdue = time.perf_counter() - self._saved_at > args.checkpoint_seconds
        if overdue or self._interrupted or not self.going:
            self._save()
        if self._interrupted:
            raise KeyboardInterrupt
        self._clock = time.perf_counter()

    def finish(self, int8: bool = False) -> dict[str, Any]:
        """Export the agent, judge the file and say how it did. Returns what result.json holds."""
        self._leave_loop()
        print("Exporting and evaluating the policy", file=sys.stderr)
        if self._validator.best:
            self._agent.load_state_dict(self._validator.best["weights"])
        result = shipping.ship(self._agent, self.interface, self.args, self.folder, int8)
        result |= {"steps": self._counts["steps"], "training_seconds": self._counts["seconds"]}
        assert self._folder
        self._folder.conclude(result)
        for world, figures in result["worlds"].items():
            rates = (f"{name} {figures[name + '_rate']:.1%}" for name in ("success", "collision", "timeout"))
            said = (
                ", ".join(rates) if "success_rate" in figures else f"mean return {figures['mean_return']:.1f}"
            )
            print(f"{world}: {said} over {figures['episodes']} episodes")
        print(f"Policy: {self.folder / 'policy.onnx'}")
        if not result.get("learned", True):
            print("This run has not learned the task. See curves.png; more --total-steps may help.")
        return result

    def _save(self) -> None:
        if not all(weight.isfinite().all() for weight in self._agent.state_dict().values()):
            raise FloatingPointError("a weight")
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        learner = {
            "counts": self._counts,
            "best": self._validator.best,
            "parts": parts,
            "random": torch.get_rng_state(),
        }
        simulator = {"release": SOURCES_DIGEST, "envs": self.envs.state_dict(), "memory": self._memory}
        save_checkpoint(self.folder, learner, simulator)
        self._saved_at = time.perf_counter()

    def _load(self) -> None:
        checkpoint = load_checkpoint(self.folder)
        learner, simulator = checkpoint["learner"], checkpoint["simulator"]
        for name, part in self._parts.items():
            if name in learner["parts"]:  # the others came with a later release, and start afresh
                restore(part, learner["parts"][name], self.folder)
        self._counts, self._validator.best = learner["counts"], learner["best"]
        self.envs.steps, self.envs.simulator.lesson = self._counts["steps"], self._curriculum.lesson
        torch.set_rng_state(learner["random"])
        if simulator["release"] != SOURCES_DIGEST or "random" not in simulator["envs"]:
            self.envs.reset(self.args.seed + self.envs.steps)
            return
        self.envs.load_state_dict(simulator["envs"])
        if self._memory is not None:
            self._memory.copy_(simulator["memory"])

    def _after_step(self) -> None:
        self._display.show_vehicle()
        self._learner.share_cores()

    def _resume_command(self) -> str:
        program = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
        return shlex.join([*program, "--resume", str(self.folder)])

    def _interrupt(self, number: int, frame: object) -> None:
        self._interrupted = True

    def _leave_loop(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._handlers = {}
        self._learner.close()
        self._display.close()
