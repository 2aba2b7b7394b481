"""Finding a policy by name or path, and driving one real vehicle with it."""

import inspect
import math
import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.core.compatibility import check_compatible
from tiller.envs.interface import Policy
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Camera, Vehicle
from tiller.policies.file import PolicyFile
from tiller.policies.lookout import BLOCKED

SHIPPED = Path(__file__).parent / "shipped"
PERIOD_TOLERANCE = 1e-3

# Each is called with a task's name and a vehicle, or None for the task's own.
CLASSICAL = {
    "random": dict.fromkeys(TASKS, "random_policy:RandomPolicy"),
    "blind": {"navigate": "blind:BlindSeeker"},
    "apf": {"navigate": "potential_field:PotentialField"},
    "dwa": {"navigate": "dynamic_window:DynamicWindow"},
    "mppi": {"navigate": "mppi:Mppi"},
    "pid": {"line": "line_pid:LinePid", "lane": "lane_pid:LanePid"},
}


class Pilot:
    """A policy in someone's own control loop. Call `act` once every `period` seconds."""

    def __init__(
        self,
        policy: Policy,
        period: float | None = None,
        camera: Camera | None = None,
        vehicle: Vehicle | None = None,
        goal_radius: float | None = None,
        tape: str | None = None,
    ) -> None:
        """`vehicle` is the one that is driven, where it is not quite the one that the policy trained for."""
        self.interface = policy.interface
        self.period = self.interface.period_s if period is None else period
        shortest, longest = self.interface.period_range_s
        if not shortest * (1 - PERIOD_TOLERANCE) <= self.period <= longest * (1 + PERIOD_TOLERANCE):
            raise UserError(
                f"period {period} s is outside this policy's range, {shortest:.4g} to {longest:.4g} s"
            )
        self._policy = policy
        if tape is not None and self.interface.task != "line":
            raise UserError(f"a {self.interface.task} policy follows no line, so it takes no tape")
        settings = {} if tape is None else {"tape": tape}
        self._observer = TASKS[self.interface.task].observer(self.interface, self.period, camera, **settings)
        self.camera = self._observer.camera
        if vehicle:
            if beyond := check_compatible(self.interface, vehicle):
                raise UserError(f"{vehicle.name}'s {beyond[0]}; train for it, perhaps with --init-from")
            self._observer.vehicle = vehicle
        if goal_radius is not None:
            if self._observer.goal_radius_m is None:
                raise UserError(f"a {self.interface.task} policy has no goal, so it takes no goal_radius")
            if not 0 < goal_radius < math.inf:
                raise UserError(f"goal_radius is {goal_radius}; it must be a distance in metres")
            self._observer.goal_radius_m = goal_radius
        self._signature = inspect.signature(self._observer.observe)
        self._low, self._high = self.interface.limits()
        self.reset()

    @property
    def goal_radius(self) -> float | None:
        """How near to its goal it stops, in metres."""
        return self._observer.goal_radius_m

    @property
    def reason(self) -> str | None:
        """Why the last `act` held the vehicle still, or None if it did not."""
        return self._observer.reason

    @property
    def waiting(self) -> bool:
        """Whether that reason is only something in the way, and no fault."""
        return self.reason == BLOCKED

    @property
    def obstacles(self) -> Array:
        """What the last `act` saw: rows of (ahead, left), in metres from the vehicle's centre."""
        return self._observer.obstacles

    @property
    def markings(self) -> Array:
        """The points of tape that the last `act` saw, likewise."""
        return self._observer.markings

    def reset(self) -> None:
        """Forget the last drive."""
        self._observer.reset()
        self._observer.reason = None
        self._policy.reset(np.ones(1, np.bool_))

    def act(self, **readings: Any) -> tuple[float, ...]:
        """The command for these raw readings."""
        try:
            self._signature.bind(**readings)
        except TypeError as error:
            takes = ", ".join(self._signature.parameters)
            raise UserError(f"a {self.interface.task} policy takes {takes}: {error}") from None
        action = self._policy.act(self._observer.observe(**readings))[0]
        if not np.isfinite(action).all():
            raise UserError("the policy's answer is not a number; its file is damaged")
        if not self.reason and isinstance(self._policy, PolicyFile) and self._policy.blocked[0]:
            self._observer.reason = BLOCKED
        return self._observer.command(np.minimum(np.maximum(action, self._low), self._high))


def load(
    policy: str | os.PathLike[str],
    period: float | None = None,
    camera: Camera | None = None,
    env: str | None = None,
    vehicle: Vehicle | None = None,
    goal_radius: float | None = None,
    tape: str | None = None,
) -> Pilot:
    """A shipped policy, a classical controller, a run folder or a policy file, ready to drive."""
    return Pilot(load_driver(policy, env, vehicle), period, camera, vehicle, goal_radius, tape)


def load_driver(
    policy: str | os.PathLike[str], env: str | None = None, vehicle: Vehicle | None = None
) -> Policy:
    """The batched policy behind `load`. Only a classical controller adapts to `vehicle`."""
    if env is not None and env not in TASKS:
        raise UserError(f"no env {env!r}; there are {', '.join(TASKS)}")
    if isinstance(policy, str) and policy in CLASSICAL:
        return _classical(policy, env, vehicle)
    shipped = shipped_files()
    path = shipped[policy] if isinstance(policy, str) and policy in shipped else Path(policy)
    if path.is_dir():
        path /= "policy.onnx"
        if not path.exists():
            raise UserError(f"{policy} holds no policy.onnx; if its run was stopped, finish it with --resume")
    if not path.exists():
        names = ", ".join([*sorted(shipped), *CLASSICAL])
        raise UserError(f"no policy {os.fspath(policy)!r}: it is no file or folder, nor one of {names}")
    file = PolicyFile(path)
    if env not in (None, file.interface.task):
        raise UserError(f"{policy} is a policy for {file.interface.task}, not for {env}")
    return file


def shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in SHIPPED.glob("*.onnx")}


def _classical(name: str, env: str | None, vehicle: Vehicle | None) -> Policy:
    tasks = CLASSICAL[name]
    task = env or "navigate"
    if task not in tasks:
        raise UserError(f"{name} drives {' or '.join(tasks)}; name one as the env")
    controller: Policy = resolve_name(f"tiller.policies.classical.{tasks[task]}")(task, vehicle)
    return controller
