"""The end of a run: export the policy, and judge that file."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from tiller.algos.toolkit.args import NETWORK_FLAGS, RunArgs
from tiller.algos.toolkit.runtime.export import export, quantize
from tiller.common.video import save_video
from tiller.envs.core.simulator import Purpose
from tiller.envs.evaluation import MAP_OPTIONS, Trial, film, judge_worlds, play, trial_for
from tiller.envs.extensions import WORLDS
from tiller.envs.interface import Interface, Policy
from tiller.policies.file import PolicyFile

LEARNED_SUCCESS_RATE = 0.5
ROLLOUT_FRAMES = 100
ROLLOUT_FPS = 15
CALIBRATION_EPISODES = 256
CALIBRATION_STRIDE = 8


def closing_trials(args: RunArgs, policy: Policy) -> dict[str, Trial]:
    """The worlds asked for. Or else the standard test and any user's world that was trained on; after
    --init-from, only the world that was trained on.
    """
    options = args.task
    own_world = Path(options.world).is_file() or options.world in WORLDS[args.env]
    standard = (
        (options.world,)
        if args.init_from
        else (options.standard_test(policy.interface.vehicle)["world"], *[options.world] * own_world)
    )
    worlds = args.eval_worlds or standard
    trials = {}
    for world in worlds:
        placing: dict[str, Any] = {
            name: getattr(options, name, None) for name in MAP_OPTIONS if world == options.world
        }
        trials[world] = trial_for(policy, world=world, rate=args.eval_rate, threads=args.threads, **placing)
    return trials


def save_rollout(trial: Trial, path: Path) -> None:
    save_video(film(trial, 1, ROLLOUT_FRAMES), path, ROLLOUT_FPS)


def ship(network: nn.Module, interface: Interface, args: RunArgs, folder: Path, int8: bool) -> dict[str, Any]:
    """Write the policy files and the rollout. Returns the files' figures."""
    path = folder / "policy.onnx"
    export(
        network, interface, path, {name: getattr(args, name) for name in NETWORK_FLAGS if hasattr(args, name)}
    )
    policy = PolicyFile(path)
    trials = closing_trials(args, policy)
    result = judge_worlds(trials, args.eval_episodes)
    if "success_rate" not in result:  # a Gymnasium environment has only a return, and Tiller cannot draw it
        return result
    save_rollout(next(iter(trials.values())), folder / "rollout.gif")
    if int8:
        trial = Trial(policy, args.task, interface.vehicle, purpose=Purpose.VALIDATION, threads=args.threads)
        simulator = trial.simulator(CALIBRATION_EPISODES)
        seen = [
            simulator.observation
            for step, _ in enumerate(play(trial, simulator))
            if step % CALIBRATION_STRIDE == 0
        ]
        feeds = [{name: np.array(observation[name]) for name in policy.inputs} for observation in seen]
        small_path = folder / "policy-int8.onnx"
        quantize(path, interface, feeds, small_path)
        result["int8"] = judge_worlds(closing_trials(args, PolicyFile(small_path)), args.eval_episodes)
    return result | {"learned": result["success_rate"] >= LEARNED_SUCCESS_RATE}
