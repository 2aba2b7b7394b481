from pathlib import Path

import gymnasium
import pytest

from tiller.algos.toolkit.runtime import run_folder, shipping
from tiller.envs import extensions
from tiller.envs.tasks import TASKS, Task


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(TASKS, "toy", Task("tiller/Toy-v0", "toy", "Toy"))


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(run_folder, "draw_curves", lambda *_: None)
    monkeypatch.setattr(shipping, "save_rollout", lambda *_: None)


@pytest.fixture
def forget_plugins():
    tables = [(it, dict(it)) for it in (TASKS, gymnasium.registry)]
    yield
    for table, before in tables:
        table.clear()
        table.update(before)
    extensions.WORLDS.clear()
    extensions.REWARD_TERMS.clear()
