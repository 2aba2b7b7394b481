"""A user's own worlds, reward terms and tasks. TILLER_PLUGINS names the modules that register them."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array

if TYPE_CHECKING:
    from tiller.envs.core.simulator import Simulator
    from tiller.envs.vehicles import Vehicle

PLUGINS = "TILLER_PLUGINS"
RewardTerm = Callable[[Array], Array]

WORLDS: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
REWARD_TERMS: dict[str, dict[str, RewardTerm]] = defaultdict(dict)


def register_world(task: str, name: str, **options: Any) -> None:
    """`--world name` then stands for these options of the task, which include a `world` to build on."""
    if "world" not in options:
        raise UserError(f"the world {name!r} needs world=, a built-in world or a map file to build on")
    WORLDS[task][name] = options


def register_reward(task: str, name: str, term: RewardTerm) -> None:
    """After each step, `term` takes the environments' state records and returns a reward for each."""
    REWARD_TERMS[task][name] = term


def load_plugins() -> None:
    """Import each module or .py file of the comma-separated list, once."""
    for name in filter(None, map(str.strip, os.environ.get(PLUGINS, "").split(","))):
        module = name
        if name.endswith(".py"):
            module, folder = Path(name).stem, str(Path(name).resolve().parent)
            sys.path += [folder] * (folder not in sys.path)
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(f"{PLUGINS} names {name}: {error}") from None


def extended(task: str, simulator: type[Simulator[Any]]) -> type[Simulator[Any]]:
    """The task's simulator with whatever has been registered for it."""
    worlds, terms = WORLDS[task], REWARD_TERMS[task]
    if not worlds and not terms:
        return simulator
    from tiller.envs.core.episode import RUNNING

    if taken := terms.keys() & simulator.reward_terms:
        raise UserError(f"{task} already has a reward term named {taken.pop()!r}")
    count = (len(simulator.reward_terms) + len(terms),)

    class Extended(simulator):  # type: ignore[valid-type, misc]
        reward_terms = (*simulator.reward_terms, *terms)
        dtype = resized(simulator.dtype, terms=count, term_totals=count)

        def __init__(self, num_envs: int, options: Any, vehicle: Vehicle | None = None) -> None:
            super().__init__(num_envs, replace(options, **worlds.get(options.world, {})), vehicle)

        def advance(self, part: slice) -> None:
            super().advance(part)
            state = self.state[part]
            for column, term in enumerate(terms.values(), len(simulator.reward_terms)):
                np.copyto(state["terms"][:, column], term(state), where=state["phase"] == RUNNING)

    return Extended


def resized(dtype: np.dtype[np.void], **shapes: tuple[int, ...]) -> np.dtype[np.void]:
    """A state record with other shapes for some of its fields."""
    fields = [(name, dtype[name].base, shapes.get(name, dtype[name].shape)) for name in dtype.names or ()]
    return np.dtype(fields, align=True)
