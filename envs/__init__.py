"""The simulators. Importing this registers them with Gymnasium and loads none of them."""

from tiller.envs.extensions import register_reward, register_world
from tiller.envs.tasks import TASKS, register_task

__all__ = ["TASKS", "register_reward", "register_task", "register_world"]

for _task in TASKS.values():
    _task.register_with_gymnasium()
