"""The table of tasks. Classes are named, not imported, so that a vehicle never loads Numba."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

import gymnasium

from tiller.common.errors import UserError
from tiller.envs.extensions import extended, load_plugins

if TYPE_CHECKING:
    from tiller.envs.core.simulator import Simulator
    from tiller.envs.core.single import SingleEnv
    from tiller.envs.interface import Observer, Options


@dataclass(frozen=True)
class Task:
    """Its classes are `package.options:{prefix}Options`, and so on for the observer and the simulator."""

    gym_id: str
    package: str
    prefix: str
    like: str = "gymnasium"  # the row of a script's DEFAULTS that it takes when it has none of its own

    @property
    def options(self) -> type[Options]:
        return cast("type[Options]", self._class("options", "Options"))

    @property
    def observer(self) -> type[Observer]:
        return cast("type[Observer]", self._class("observation", "Observer"))

    @property
    def simulator(self) -> type[Simulator[Any]]:
        load_plugins()
        return extended(self.options.task, self._class("simulator", "Simulator"))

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

    def register_with_gymnasium(self) -> None:
        gymnasium.register(self.gym_id, entry_point=self.make_single, vector_entry_point=self.make_batch)

    def _class(self, module: str, kind: str) -> Any:
        return resolve_name(f"{self.package}.{module}:{self.prefix}{kind}")


@dataclass(frozen=True)
class RegisteredTask(Task):
    classes: tuple[tuple[str, type], ...] = ()

    def _class(self, module: str, kind: str) -> Any:
        return dict(self.classes)[kind]


class GymnasiumTask(Task):
    def _class(self, module: str, kind: str) -> Any:
        if kind == "Options":
            return resolve_name("tiller.envs.gymnasium_task:options_for")(self.gym_id)
        return resolve_name(
            f"tiller.envs.gymnasium_{'simulator' if kind == 'Simulator' else 'task'}:Gymnasium{kind}"
        )


class TaskTable(dict[str, Task]):
    """It lists the tasks by name. It also finds a plugin's task, and any id that Gymnasium has registered."""

    def __contains__(self, name: object) -> bool:
        if not super().__contains__(name):
            load_plugins()
        return super().__contains__(name) or name in gymnasium.registry

    def __missing__(self, name: str) -> Task:
        if name not in self:
            raise KeyError(name)
        own = (task for key, task in self.items() if name in (key, task.gym_id))
        return next(own, GymnasiumTask(name, "", ""))


def register_task(
    options: type[Options], simulator: type[Simulator[Any]], observer: type[Observer], like: str = "gymnasium"
) -> None:
    """Add a task named `options.task`. The trainers give it the defaults of the task that it is `like`."""
    if options.task in TASKS.keys():  # noqa: SIM118 (the table's own test would load the plugins again)
        raise UserError(
            f"there is already a task named {options.task!r}; give {options.__name__} its own `task`"
        )
    classes = ("Options", options), ("Simulator", simulator), ("Observer", observer)
    TASKS[options.task] = RegisteredTask(f"tiller/{options.task}-v0", "", "", like, classes)
    TASKS[options.task].register_with_gymnasium()


TASKS = TaskTable(
    {
        "navigate": Task("tiller/Navigate-v0", "tiller.envs.navigate", "Navigate", "navigate"),
        "car2d": Task("tiller/Car2D-v0", "tiller.envs.car2d", "Car2D", "car2d"),
        "line": Task("tiller/FollowLine-v0", "tiller.envs.line", "Line", "line"),
        "lane": Task("tiller/Lane-v0", "tiller.envs.lane", "Lane", "lane"),
    }
)
