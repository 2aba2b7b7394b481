"""The training races. Each side's settings come from a search on seeds that the races do not use."""

from dataclasses import dataclass

from tiller.benchmarks.peers.sb3 import Peer


@dataclass(frozen=True)
class Race:
    task: str
    target: float  # the success rate to reach on fresh training worlds
    rules: str  # flags that bind both sides. The peer also takes the first entrant's task and reward
    entrants: tuple[tuple[str, str], ...]  # a script, and the flags that tune it for this race
    peer: Peer


def _ppo(envs: int, layers: list[int], log_noise: float, **settings: float) -> Peer:
    return Peer("PPO", envs, {"net_arch": layers, "log_std_init": log_noise}, settings)


def _dqn(envs: int, width: int, **settings: float) -> Peer:
    return Peer("DQN", envs, {"net_arch": [width, width]}, settings)


PLAIN_FIELD = "--sensors lidar --drifting 0 --margin 0"
CIRCUITS = "--validate-every 2e4 --validate-episodes 50"
# What buys a smooth, final policy only costs time in a sprint.
LEAN_PPO = (
    "--curriculum none --consistency 0 --memory-size 16 --no-bfloat16 --rollout-steps 8 --value-weight 0.1"
)

RACES = (
    Race(
        "navigate",
        0.9,
        f"{PLAIN_FIELD} --validate-every 25000",
        (
            ("ppo_consistency", ""),
            (
                "ppo_consistency",
                f"{LEAN_PPO} --hidden-size 48 --learning-rate 2e-2 --critic-learning-rate 1e-2 --gamma 0.95 "
                "--noise 0.8 --first-mean 0.8",
            ),
        ),
        _ppo(
            256, [32, 32], -0.2, n_steps=12, batch_size=1536, n_epochs=1, learning_rate=1e-2, gae_lambda=0.9
        ),
    ),
    Race(
        "navigate",
        0.98,
        f"{PLAIN_FIELD} --validate-every 1e5 --validate-episodes 1000",
        (
            ("ppo_consistency", ""),
            ("ppo_consistency", f"{LEAN_PPO} --hidden-size 48 --learning-rate 6e-3 --first-mean 0.8"),
        ),
        _ppo(
            512, [64, 64], -0.5, n_steps=16, batch_size=2048, n_epochs=1, learning_rate=3e-3, gae_lambda=0.9
        ),
    ),
    Race(
        "car2d",
        0.95,
        "--validate-every 5e4 --validate-episodes 100",
        (
            ("dqn", ""),
            ("dqn_hierarchical", ""),
            ("dqn_hierarchical", "--curriculum none"),
        ),
        _dqn(
            256,
            64,
            batch_size=512,
            learning_rate=1e-3,
            gamma=0.92,
            n_steps=3,
            tau=0.05,
            exploration_fraction=0.002,
            exploration_final_eps=0.03,
        ),
    ),
    Race(
        "line",
        0.9,
        CIRCUITS,
        (
            ("ppo_consistency", ""),
            (
                "ppo_consistency",
                f"{LEAN_PPO} --hidden-size 32 --learning-rate 1e-2 --minibatches 2 --gamma 0.95",
            ),
        ),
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
    Race(
        "line",
        0.9,
        CIRCUITS,
        (("ddpg", ""),),
        Peer(
            "DDPG",
            256,
            {"net_arch": [64, 64]},
            {"batch_size": 512, "learning_rate": 5e-3, "gamma": 0.95, "n_steps": 3, "tau": 0.15},
            noise=0.25,
        ),
    ),
    # With nine actions or three, a car ends near 80% or 60% on the training circuits, which are the tightest.
    Race(
        "line",
        0.75,
        CIRCUITS,
        (
            ("dqn", ""),
            (
                "dqn",
                "--batch-size 512 --hidden-size 64 --learning-rate 6e-3 --tau 0.15 --n-steps 5 "
                "--exploration-share 0.005",
            ),
        ),
        _dqn(
            256,
            64,
            batch_size=512,
            learning_rate=3e-3,
            gamma=0.95,
            n_steps=5,
            tau=0.15,
            exploration_fraction=0.002,
        ),
    ),
    Race(
        "line",
        0.5,
        CIRCUITS,
        (("qlearning", ""),),
        _dqn(256, 32, batch_size=256, learning_rate=3e-3, gamma=0.9, tau=0.3, exploration_fraction=0.002),
    ),
    Race(
        "lane",
        0.9,
        "--masking 0 --validate-every 1e5 --validate-episodes 40 --no-validate-videos",
        (("ppo_atari_lane", ""),),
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
