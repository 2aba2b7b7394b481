"""The training races: a script at its default flags, against a peer's settings for the same task.

The settings for PPO, the car and the line come from random searches on seeds that the races do not use.
Those for DQN, TD3 and SAC on Navigate follow our own defaults, with the peers' searched step sizes.
"""

from dataclasses import dataclass
from typing import Any

from tiller.benchmarks.peers.sb3 import Algorithm, Peer


@dataclass(frozen=True)
class Race:
    script: str
    flags: str  # they choose the task, and how often both sides are tried. None of them tunes the script
    peer: Peer


def _ppo(envs: int, layers: list[int], log_noise: float, **settings: float) -> Peer:
    return Peer("PPO", envs, {"net_arch": layers, "log_std_init": log_noise}, settings)


def _dqn(width: int, **settings: float) -> Peer:
    return Peer(
        "DQN",
        256,
        {"net_arch": [width, width]},
        {"batch_size": 512, "exploration_fraction": 0.002} | settings,
    )


def _actor_critic(algorithm: Algorithm, noise: float, **settings: Any) -> Peer:
    shared = {"batch_size": 512, "learning_rate": 5e-3, "n_steps": 3, "learning_starts": 2000}
    return Peer(algorithm, 256, {"net_arch": [64, 64]}, shared | settings, noise)


FIELD = "--env navigate --sensors lidar --validate-every 1e5 --validate-episodes 1000"
ROAD = "--env car2d --validate-every 1e5 --validate-episodes 400"
CIRCUITS = "--env line --validate-every 1e5 --validate-episodes 400"
TOWNS = "--validate-every 4e5 --validate-episodes 100 --no-validate-videos"
CAR_DQN = _dqn(64, learning_rate=1e-3, gamma=0.92, n_steps=3, tau=0.05, exploration_final_eps=0.03)

RACES = (
    Race(
        "ppo_consistency",
        FIELD,
        _ppo(
            512, [64, 64], -0.5, n_steps=16, batch_size=2048, n_epochs=1, learning_rate=3e-3, gae_lambda=0.9
        ),
    ),
    Race(
        "dqn",
        FIELD,
        _dqn(128, learning_rate=1e-3, gamma=0.98, n_steps=3, tau=0.05, exploration_final_eps=0.1),
    ),
    Race("ddpg", f"{FIELD} --variant td3", _actor_critic("TD3", 0.4, gamma=0.98, tau=0.1)),
    Race("sac", FIELD, _actor_critic("SAC", 0.0, gamma=0.98, tau=0.1, ent_coef="auto_0.05")),
    Race("dqn", ROAD, CAR_DQN),
    Race("dqn_hierarchical", ROAD, CAR_DQN),
    Race(
        "ppo_consistency",
        CIRCUITS,
        _ppo(
            256,
            [64, 64],
            -1.2,
            n_steps=8,
            batch_size=2048,
            n_epochs=2,
            learning_rate=5e-3,
            gamma=0.95,
            gae_lambda=0.9,
        ),
    ),
    Race("ddpg", CIRCUITS, _actor_critic("DDPG", 0.25, gamma=0.95, tau=0.15)),
    Race("dqn", CIRCUITS, _dqn(64, learning_rate=3e-3, gamma=0.95, n_steps=5, tau=0.15)),
    Race("qlearning", CIRCUITS, _dqn(32, batch_size=256, learning_rate=3e-3, gamma=0.9, tau=0.3)),
    Race(
        "ppo_atari_lane",
        TOWNS,
        _ppo(
            128,
            [128],
            -1.4,
            n_steps=16,
            batch_size=256,
            n_epochs=2,
            learning_rate=7e-4,
            gamma=0.9,
            gae_lambda=0.8,
        ),
    ),
)
