"""Any Gymnasium environment as a task, so that an algorithm can be checked against known results."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.interface import Channel, Input, Interface, Observer, Options
from tiller.envs.vehicles import Vehicle

MAX_EPISODE_STEPS = 10_000  # for an environment with no limit of its own, so that an evaluation ends
UNBOUNDED = 1e30
# A policy file describes a vehicle. These tasks have none, and read nothing of this one.
NO_VEHICLE = Vehicle(
    name="none",
    drive="differential",
    footprint="circle",
    length_m=1,
    width_m=1,
    period_s=1,
    max_speed_mps=1,
    max_turn_radps=1,
)


def make_env(name: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(name, gymnasium.spec(name).max_episode_steps or MAX_EPISODE_STEPS, **settings)
    except (gymnasium.error.Error, ImportError) as error:
        raise UserError(f"{name}: {error}") from None


@cache
def spaces_of(name: str) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    env = make_env(name)
    env.close()
    return env.observation_space, env.action_space


def is_image(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3


def read_observation(space: spaces.Space[Any], observation: Any) -> Array:
    """An image as it is. Anything else as a vector, with discrete parts one-hot."""
    return np.asarray(observation if is_image(space) else spaces.flatten(space, observation))


@dataclass(frozen=True)
class GymnasiumOptions(Options):
    """`options_for` gives each environment a subclass, whose task and world are its id."""

    vehicle_scales: ClassVar[tuple[str, ...]] = ()

    def interface(self, vehicle: Vehicle | None = None) -> Interface:
        for field in fields(self):
            if getattr(self, field.name) not in (field.default, 1 / NO_VEHICLE.period_s):
                raise UserError(f"--{field.name} is for Tiller's own tasks, and not for {self.task}")
        return super().interface(NO_VEHICLE)

    def inputs(self, vehicle: Vehicle) -> dict[str, Input]:
        space, meaning = spaces_of(self.task)[0], f"as {self.task} gives it"
        if is_image(space):
            return {
                "observation": Input(shape=space.shape or (), dtype="uint8", low=0, high=255, meaning=meaning)
            }
        if not space.is_np_flattenable:
            raise UserError(f"{self.task} observes {space}, which has no fixed size")
        shape = (spaces.flatdim(space),)
        return {"observation": Input(shape=shape, low=-UNBOUNDED, high=UNBOUNDED, meaning=meaning)}

    def channels(self, vehicle: Vehicle) -> tuple[Channel, ...]:
        space = spaces_of(self.task)[1]
        if isinstance(space, spaces.Discrete):
            return (
                Channel(name="action", unit="", low=int(space.start), high=int(space.start + space.n - 1)),
            )
        if not (isinstance(space, spaces.Box) and space.is_bounded()):
            raise UserError(f"{self.task} acts in {space}; the trainers need Discrete, or a Box with limits")
        limits = enumerate(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
        return tuple(Channel(name=f"action{k}", unit="", low=low, high=high) for k, (low, high) in limits)

    def choices(self, vehicle: Vehicle) -> tuple[tuple[float, ...], ...] | None:
        space = spaces_of(self.task)[1]
        return (
            tuple((int(space.start + k),) for k in range(space.n))
            if isinstance(space, spaces.Discrete)
            else None
        )


@cache
def options_for(name: str) -> type[GymnasiumOptions]:
    @dataclass(frozen=True)
    class Named(GymnasiumOptions):
        task = name
        judged_on = {"world": name}  # noqa: RUF012
        world: str = name
        vehicle: str = NO_VEHICLE.name

    return Named


class GymnasiumObserver(Observer):
    def observe(self, *, observation: Any) -> Observation:
        batch = self.interface.blank_observation(1)
        batch["observation"][0] = read_observation(spaces_of(self.interface.task)[0], observation)
        return batch
