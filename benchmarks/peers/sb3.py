"""Stable-Baselines3 and SBX, its port to JAX, on our own batched simulators: the trainers' peers."""

import time
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import Tensor, nn

from tiller.algos.toolkit.args import RunArgs
from tiller.algos.toolkit.runtime.validation import validation_trial
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.core.simulator import Simulator
from tiller.envs.evaluation import evaluate
from tiller.envs.sb3 import SB3VecEnv
from tiller.envs.tasks import TASKS

PLANNED_STEPS = 20_000_000  # DQN's exploration_fraction is a share of these

Algorithm = Literal["PPO", "DQN", "DDPG", "TD3", "SAC"]


def joined(observation: Observation) -> Array:
    """One array, which Stable-Baselines3 handles faster than a dictionary. Images go channels first."""
    parts = list(observation.values())
    if parts[0].dtype == np.uint8:
        return np.moveaxis(parts[0], -1, 1)
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


class Joined(VecEnvWrapper):  # type: ignore[misc]
    def __init__(self, simulator: Simulator[Any]) -> None:
        blank = joined(simulator.interface.blank_observation(1))[0]
        low, high = (0, 255) if blank.dtype == np.uint8 else (-np.inf, np.inf)
        super().__init__(SB3VecEnv(simulator), spaces.Box(low, high, blank.shape, blank.dtype))

    def reset(self) -> Array:
        return joined(self.venv.reset())

    def step_wait(self) -> tuple[Any, ...]:
        observation, rewards, ended, infos = self.venv.step_wait()
        for row in np.flatnonzero(ended):
            last = infos[row]["terminal_observation"]
            infos[row]["terminal_observation"] = joined({name: part[None] for name, part in last.items()})[0]
        return joined(observation), rewards, ended, infos


class BatchNoise(VectorizedActionNoise):  # type: ignore[misc]
    """One draw for all environments; the library's own loops over them."""

    def __init__(self, shape: tuple[int, ...], deviation: float) -> None:
        self._shape, self._deviation = shape, deviation

    def __call__(self) -> Array:
        return np.random.normal(0, self._deviation, self._shape)

    def reset(self, indices: object = None) -> None:
        """The draws are independent."""


class SmallConvolutions(BaseFeaturesExtractor):  # type: ignore[misc]
    """The convolutions of our own lane network; the stock Atari ones are several times slower."""

    def __init__(self, space: spaces.Box) -> None:
        super().__init__(space, 128)
        self.layers = nn.Sequential(
            nn.Conv2d(space.shape[0], 16, 6, 6),
            nn.ReLU(),
            nn.Conv2d(16, 32, 2, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 7 * 7, 128),
            nn.ReLU(),
        )

    def forward(self, frames: Tensor) -> Tensor:
        features: Tensor = self.layers(frames - 0.5)
        return features


@dataclass(frozen=True)
class Peer:
    """An algorithm's settings, under Stable-Baselines3's own names."""

    algorithm: Algorithm
    envs: int
    network: dict[str, Any]
    settings: dict[str, Any]
    noise: float = 0.0  # of DDPG's and TD3's exploration

    def entries(self, args: RunArgs) -> dict[str, tuple[str, int]]:
        """Each way to run it, as a library and its threads. Small networks can be faster on one thread."""
        has_images = any(it.dtype == "uint8" for it in args.task.interface().observation.values())
        # SBX's PPO has no convolutions.
        entries = {"SBX": ("sbx", args.threads)} if find_spec("sbx") and not has_images else {}
        for threads in (args.threads,) if has_images else (args.threads, 1):
            entries[f"Stable-Baselines3, {threads} thread(s)"] = "stable_baselines3", threads
        return entries

    def build(self, library: str, envs: Joined, seed: int) -> Any:
        policy, settings = "MlpPolicy", dict(self.settings)
        network: dict[str, Any] = self.network | {
            "activation_fn": import_module("flax.linen").relu if library == "sbx" else nn.ReLU
        }
        if envs.observation_space.dtype == np.uint8:
            policy, network["features_extractor_class"] = "CnnPolicy", SmallConvolutions
        if self.algorithm == "DQN":
            # One update, and one step of the target network, for each step of the batch.
            settings |= {"train_freq": 1, "target_update_interval": self.envs}
            settings |= {"buffer_size": 300_000, "learning_starts": 2000}
        if self.noise:
            settings["action_noise"] = BatchNoise((self.envs, *envs.action_space.shape), self.noise)
        learner = getattr(import_module(library), self.algorithm)
        return learner(policy, envs, **settings, policy_kwargs=network, seed=seed, device="cpu")


class Referee(BaseCallback):  # type: ignore[misc]
    """Validates as our trainers do, with the clock stopped. It is also the policy in those trials."""

    def __init__(self, args: RunArgs, simulator: Simulator[Any], limit_s: float) -> None:
        super().__init__()
        self.interface = simulator.interface
        self._commands = simulator.commands
        self._args, self._limit_s = args, limit_s
        self._validated = 0
        self.seconds, self.reached = 0.0, False

    def reset(self, mask: Mask) -> None:
        """The peers have no memory."""

    def act(self, readings: Observation) -> Array:
        return self._commands(self.model.predict(joined(readings), deterministic=True)[0])

    def _on_training_start(self) -> None:
        self._clock = time.perf_counter()

    def _on_step(self) -> bool:
        args = self._args
        if self.num_timesteps // args.validate_every > self._validated:
            self._validated = self.num_timesteps // args.validate_every
            self.seconds += time.perf_counter() - self._clock
            successes = evaluate(validation_trial(args, self), args.validate_episodes).metrics["success_rate"]
            self.reached = (
                args.stop_at_success is not None and float(successes.mean()) >= args.stop_at_success
            )
            self._clock = time.perf_counter()
        return not self.reached and self.seconds < self._limit_s


def seconds_to_success(peer: Peer, library: str, args: RunArgs, limit_s: float) -> tuple[float, bool]:
    """The peer's training time to `args.stop_at_success` on the same task, and whether it got there."""
    torch.set_num_threads(args.threads)
    simulator = TASKS[args.env].simulator(peer.envs, args.task)
    simulator.configure(threads=args.threads, action_repeat=args.action_repeat)
    referee = Referee(args, simulator, limit_s)
    peer.build(library, Joined(simulator), args.seed).learn(PLANNED_STEPS, referee)
    return referee.seconds, referee.reached
