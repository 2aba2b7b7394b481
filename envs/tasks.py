"""The table of tasks. Classes are named, not imported, so that a vehicle never loads Numba."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from tiller.common.errors import UserError

if TYPE_CHECKING:
    from tiller.envs.core.simulator import Simulator
    from tiller.envs.core.single import SingleEnv
    from tiller.envs.interface import Observer, Options


@dataclass(frozen=True)
class Task:
    gym_id: str
    package: str
    prefix: str

    @property
    def options(self) -> type[Options]:
        return cast("type[Options]", resolve_name(f"{self.package}.options:{self.prefix}Options"))

    @property
    def observer(self) -> type[Observer]:
        return cast("type[Observer]", resolve_name(f"{self.package}.observation:{self.prefix}Observer"))

    @property
    def simulator(self) -> type[Simulator[Any]]:
        return cast("type[Simulator[Any]]", resolve_name(f"{self.package}.simulator:{self.prefix}Simulator"))

    def make_options(self, **settings: Any) -> Options:
        known = [field.name for field in fields(self.options)]
        if unknown := sorted(settings.keys() - known):
            raise UserError(f"{self.gym_id} has no option {unknown[0]!r}; it has {', '.join(known)}")
        return self.options(**settings)

    def make_batch(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        threads: int | None = None,
        action_repeat: int = 1,
        **settings: Any,
    ) -> Simulator[Any]:
        simulator = self.simulator(num_envs, self.make_options(**settings))
        simulator.configure(render_mode, max_episode_steps, threads, action_repeat)
        return simulator

    def make_single(self, render_mode: str | None = None, **settings: Any) -> SingleEnv:
        from tiller.envs.core.single import SingleEnv

        return SingleEnv(self.make_batch(1, render_mode, **settings))


TASKS = {
    "navigate": Task("tiller/Navigate-v0", "tiller.envs.navigate", "Navigate"),
    "car2d": Task("tiller/Car2D-v0", "tiller.envs.car2d", "Car2D"),
    "line": Task("tiller/FollowLine-v0", "tiller.envs.line", "Line"),
    "lane": Task("tiller/Lane-v0", "tiller.envs.lane", "Lane"),
}
