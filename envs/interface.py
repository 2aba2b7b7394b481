"""What a task and a policy agree on. Nothing here needs a simulator, so a vehicle can import it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces
from pydantic import Field, PositiveFloat

from tiller.common.errors import UserError
from tiller.common.flags import checked, field_hints
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.core.spec import Spec
from tiller.envs.vehicles import MAX_PERIOD_S, MIN_PERIOD_S, Camera, Vehicle, load_vehicle

MAX_COMMANDS_IN_FLIGHT = 30  # sent and still delayed

Physics = Literal["fast", "full"]
Rate = Annotated[float, Field(ge=1 / MAX_PERIOD_S, le=1 / MIN_PERIOD_S)]


class Input(Spec):
    """One part of an observation. Images are uint8, with channels last; the rest is float32."""

    shape: tuple[int, ...]
    dtype: Literal["float32", "uint8"] = "float32"
    low: float = -1.0
    high: float = 1.0
    meaning: str

    def space(self) -> spaces.Box:
        return spaces.Box(self.low, self.high, self.shape, np.dtype(self.dtype).type)


class Channel(Spec):
    """One number of a command."""

    name: str
    unit: str
    low: float
    high: float


def velocity_channels(vehicle: Vehicle) -> tuple[Channel, Channel]:
    """Speed and turn rate, over the vehicle's whole range."""
    return (
        Channel(name="v", unit="m/s", low=0.0 - vehicle.max_reverse_mps, high=vehicle.max_speed_mps),
        Channel(name="w", unit="rad/s", low=-vehicle.max_turn_radps, high=vehicle.max_turn_radps),
    )


class Interface(Spec):
    """A policy file stores this, and a simulator takes its spaces from it."""

    task: str
    vehicle: Vehicle
    options: dict[str, Any]  # those that give the observation and the actions their meaning
    observation: dict[str, Input]
    actions: tuple[Channel, ...]
    choices: tuple[tuple[float, ...], ...] | None = None  # a command for each discrete action
    period_s: PositiveFloat
    period_range_s: tuple[PositiveFloat, PositiveFloat]
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)  # of the vehicle's keys, in training

    def observation_space(self) -> spaces.Dict:
        return spaces.Dict({name: part.space() for name, part in self.observation.items()})

    def action_space(self) -> spaces.Space[Any]:
        """An index into `choices`, or else -1 to 1 across each channel's limits."""
        if self.choices:
            return spaces.Discrete(len(self.choices))
        return spaces.Box(-1.0, 1.0, (len(self.actions),), np.float32)

    def limits(self) -> tuple[Array, Array]:
        return np.array([it.low for it in self.actions]), np.array([it.high for it in self.actions])

    def blank_observation(self, count: int) -> Observation:
        return {name: np.zeros((count, *it.shape), it.dtype) for name, it in self.observation.items()}


@dataclass(frozen=True)
class Options(ABC):
    """A task's settings. Each is a flag of the trainers and a keyword of `gymnasium.make`."""

    task: ClassVar[str]
    # The fields that a policy file remembers, because its inputs and outputs depend on them.
    remembered: ClassVar[tuple[str, ...]] = ()
    # Where a policy is judged unless told otherwise: settings that differ from those for training.
    judged_on: ClassVar[dict[str, Any]] = {}
    # What observations and commands are scaled by. A policy drives another vehicle only if these match.
    vehicle_scales: ClassVar[tuple[str, ...]] = ("length_m", "width_m", "max_speed_mps", "max_turn_radps")

    world: str = ""
    """A built-in world or a map file."""
    vehicle: str = ""
    """A vehicle preset or TOML file."""
    physics: Physics | None = None
    """The cheap physics or the hard one. None leaves it to the world."""
    randomization: Literal["full", "none"] = "full"
    """Domain randomization."""
    rate: Rate | None = None
    """Decisions a second. None is the vehicle's own rate, or the task's range of rates in training."""

    def __post_init__(self) -> None:
        for name, hint in field_hints(type(self)).items():
            object.__setattr__(self, name, checked(name, hint, getattr(self, name)))

    @classmethod
    def standard_test(cls, vehicle: Vehicle) -> dict[str, Any]:
        """`judged_on`, for a task whose vehicles do not all suit one world."""
        return cls.judged_on

    def interface(self, vehicle: Vehicle | None = None) -> Interface:
        if vehicle is None:
            vehicle = load_vehicle(self.vehicle)
            vehicle.check_units()
        period_s = 1 / self.rate if self.rate else vehicle.period_s
        period_range_s = (period_s, period_s) if self.rate else self.period_range_s(vehicle)
        if vehicle.delay_s > MAX_COMMANDS_IN_FLIGHT * period_range_s[0]:
            raise UserError(
                f"{vehicle.name}'s delay of {vehicle.delay_s:g} s is over {MAX_COMMANDS_IN_FLIGHT} periods "
                f"of {period_range_s[0]:g} s; choose a lower --rate"
            )
        return Interface(
            task=self.task,
            vehicle=vehicle,
            options={name: getattr(self, name) for name in self.remembered},
            observation=self.inputs(vehicle),
            actions=self.channels(vehicle),
            choices=self.choices(vehicle),
            period_s=period_s,
            period_range_s=period_range_s,
            ranges=self.ranges(vehicle),
        )

    @abstractmethod
    def inputs(self, vehicle: Vehicle) -> dict[str, Input]: ...

    @abstractmethod
    def channels(self, vehicle: Vehicle) -> tuple[Channel, ...]: ...

    def choices(self, vehicle: Vehicle) -> tuple[tuple[float, ...], ...] | None:
        return None

    def ranges(self, vehicle: Vehicle) -> dict[str, tuple[float, float]]:
        """The keys of the vehicle that episodes draw afresh, and between what."""
        return {}

    def mirrored(self, name: str, values: Array) -> Array:
        """A vector of the observation, or the "action", with left and right exchanged. KeyError if none."""
        raise KeyError(name)

    def period_range_s(self, vehicle: Vehicle) -> tuple[float, float]:
        """The periods that episodes draw from when no rate is set."""
        return vehicle.period_s, vehicle.period_s


class Observer(ABC):
    """One real vehicle's readings into an observation, through the functions that the simulator compiles."""

    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        self.interface = interface
        self.period_s = period_s
        self.vehicle = interface.vehicle  # the one that the readings come from, which a `Pilot` may change
        self.goal_radius_m: float | None = None  # in a task that has goals
        self.camera = camera or interface.vehicle.camera
        self.reason: str | None = None  # why the last command holds the vehicle still
        self.obstacles: Array = np.zeros((0, 2))  # the last seen, as rows of (ahead, left) in metres
        self.markings: Array = np.zeros((0, 2))  # and likewise, points of tape

    def reset(self) -> None:  # noqa: B027
        """Forget frame stacks and estimates."""

    @abstractmethod
    def observe(self, *args: Any, **readings: Any) -> Observation:
        """A batch of one. Each task names its own readings, as keywords."""

    def command(self, action: Array) -> tuple[float, ...]:
        """What the vehicle is told, given the policy's answer to the last observation."""
        return tuple(float(value) for value in action)


class Policy(Protocol):
    """Anything that drives a batch of vehicles, learned or classical."""

    interface: Interface

    def reset(self, mask: Mask) -> None:
        """The masked vehicles start afresh. The mask's length is the batch size."""

    def act(self, readings: Observation) -> Array:
        """A row of commands for each vehicle, in the units of `interface.actions`."""


@runtime_checkable
class SparingPolicy(Policy, Protocol):
    """One that can skip vehicles. For most of an evaluation, only its longest episodes are still running."""

    def act_for(self, readings: Observation, driving: Mask) -> Array:
        """As `act`, with any finite command in the other rows."""


def rgb_image(image: Any) -> Array:
    """A user's frame as height x width x 3 bytes. Grey frames are spread, and alpha is dropped."""
    if image is None:
        raise UserError("this policy needs image=, an RGB frame")
    frame = np.asarray(image)
    if frame.dtype != np.uint8:
        raise UserError(f"image holds {frame.dtype}; it must be uint8, 0 to 255")
    frame = frame[..., None] if frame.ndim == 2 else frame
    if frame.ndim != 3 or frame.shape[2] not in (1, 3, 4) or not frame.size:
        raise UserError(f"image has shape {frame.shape}; it must be height x width x 3")
    return np.ascontiguousarray(frame.repeat(3, axis=2) if frame.shape[2] == 1 else frame[..., :3])


def finite_numbers(name: str, value: Any, count: int) -> Array:
    """A user's reading as `count` floats."""
    try:
        numbers = np.asarray(value, np.float64).reshape(count)
    except (TypeError, ValueError):
        raise UserError(f"{name} must be {count} number(s), not {value!r}") from None
    if not np.isfinite(numbers).all():
        raise UserError(f"{name} must be finite, not {value!r}")
    return numbers
