"""Navigate's step as a GPU takes it, against the simulator's own. Only the first test runs with no GPU."""

import numpy as np
import pytest
import torch

from tiller.algos.toolkit.envs import TorchEnvs
from tiller.envs.navigate.launches import Launches, can_launch
from tiller.envs.navigate.recipes import training_options
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no NVIDIA GPU")


def simulator(vehicle, count, **options):
    options = training_options(load_vehicle(vehicle)) | options
    return TASKS["navigate"].make_batch(count, vehicle=vehicle, **options)


def test_routes_keep_the_simulator_on_the_processor():
    assert can_launch(simulator("jackal", 1))
    assert not can_launch(simulator("jackal", 1, route=True))


def share(argument, row):
    if isinstance(argument, tuple):
        return tuple(share(it, row) for it in argument)
    return argument[min(row, len(argument) - 1)]


def test_the_launches_one_environment_at_a_time_are_the_simulators_step():
    whole, parts = simulator("usv", 5), simulator("usv", 5)
    whole.reset(seed=3), parts.reset(seed=3)
    launches, random = Launches(parts), np.random.default_rng(0)
    launches.lesson[0], ended = parts.lesson, np.zeros(5, bool)
    for _ in range(150):
        launches.commands[:] = whole.commands(random.uniform(0, 1, (5, 2)) - [0, 0.5])
        launches.numbers[:] = whole.next_index + ended.cumsum() - 1
        observation, rewards, terminated, truncated, _ = whole.drive(launches.commands)
        for kernel, arguments in launches.step:
            for row in range(5):
                kernel(*share(arguments, row))
        ended = terminated | truncated
        assert np.array_equal(launches.flags[:, 2, 0], ended)
        assert np.array_equal(launches.rewards, rewards)
        assert np.array_equal(launches.hints, whole.hints())
        assert all(np.array_equal(launches.observation[name], it) for name, it in observation.items())
    assert whole.next_index > 8


@needs_gpu
@pytest.mark.parametrize("vehicle", ["usv", "jackal", "blueboat"])
def test_a_step_on_the_gpu_is_the_processors_but_for_rounding(vehicle):
    from tiller.algos.toolkit.runtime.gpu_envs import GpuEnvs

    count, device = 256, torch.device("cuda")
    cpu, gpu = TorchEnvs(simulator(vehicle, count), device), GpuEnvs(simulator(vehicle, count), device, 1)
    cpu.reset(1), gpu.reset(1)
    agreement, episodes = {}, np.zeros(2)
    for step in range(200):
        if step % 4 == 0:  # before rounding parts their ways
            gpu.load_state_dict(cpu.state_dict())
        actions = cpu.randn(2) * 0.3 + torch.tensor([0.7, 0.0], device=device)
        both = [
            dict(
                zip(("reward", "terminated"), it.step(actions), strict=True), first=it.first, hints=it.hints()
            )
            | it.observation
            for it in (cpu, gpu)
        ]
        for name, expected in both[0].items():
            near = (expected.float() - both[1][name].float()).abs() <= (1 if name == "image" else 1e-3)
            agreement.setdefault(name, []).append(near.float().mean().item())
        episodes += cpu.outcomes()[0], gpu.outcomes()[0]
    print(vehicle, episodes, {name: np.mean(it) for name, it in agreement.items()})
    assert episodes[1] == pytest.approx(episodes[0], rel=0.01) and episodes[0] > 50
    assert all(np.mean(it) > 0.999 for it in agreement.values())
    assert gpu.tally()["mean_return"] == pytest.approx(cpu.tally()["mean_return"], rel=0.02)
