"""Tied networks answer a mirrored scene with the mirrored answer. The mirrors here are written out anew."""

import numpy as np
import pytest
import torch

from tiller.algos import ddpg, dqn, dqn_hierarchical, ppo_consistency, sac
from tiller.algos.toolkit.args import parse_run
from tiller.algos.toolkit.symmetry import MirrorSymmetry
from tiller.envs.extensions import REWARD_TERMS
from tiller.envs.tasks import TASKS

BOAT_SIGNS = torch.tensor([1, -1, -1, 1, 1, -1, 1, -1])
CAR_SIGNS = torch.tensor([-1, 1, 1, 1, -1, -1, -1, 1, 1])
TURN = torch.tensor([1, -1])


def tied(script, task, make, **options):
    """Networks that were tied, and then knocked out of true as learning would."""
    torch.manual_seed(0)
    args = script.Args(env=task, task=TASKS[task].make_options(**options))
    interface = args.task.interface()
    networks, symmetry = make(interface, args), MirrorSymmetry(args, interface)
    script.tie_sides(*networks, symmetry)
    for network in networks:
        for name, tensor in network.eval().state_dict().items():
            tensor += (0.1 * torch.rand_like(tensor) - 0.05) * ("basis" not in name)
    symmetry.enforce(0.0)
    return networks


def boat_scenes():
    lidar, state, image = torch.rand(3, 20), torch.randn(3, 8), torch.randint(256, (3, 30, 30, 3)).byte()
    return (
        {"lidar": lidar, "state": state, "image": image},
        {"lidar": lidar.flip(1), "state": state * BOAT_SIGNS, "image": image.flip(2)},
    )


def car_scenes():
    matrix, state = torch.rand(200, 3, 64), 5 * torch.randn(200, 9)
    return {"matrix": matrix, "state": state}, {"matrix": matrix.flip(2), "state": state * CAR_SIGNS}


@pytest.mark.parametrize("joined", [False, True])
def test_ppo_and_its_gradient(joined):
    def make(interface, _):
        return [ppo_consistency.Agent(interface, 2, ppo_consistency.Args(join_vectors=joined))]

    (agent,) = tied(ppo_consistency, "navigate", make)
    untied = make(TASKS["navigate"].make_options().interface(), None)[0]
    untied.load_state_dict(agent.state_dict())
    scenes, first = boat_scenes(), torch.tensor([[True], [False], [False]])
    (means, values, _), (other_means, other_values, _) = (
        agent(it, None, first, torch.zeros(1, 64)) for it in scenes
    )
    assert means[..., 1].abs().min() > 1e-3
    torch.testing.assert_close(other_means, means * TURN)
    torch.testing.assert_close(other_values, values)
    means[..., 0].sum().backward()
    sum(untied(it, None, first, torch.zeros(1, 64))[0][..., 0].sum() / 2 for it in scenes).backward()
    torch.testing.assert_close(*(it.embeddings[-1].patches.weight.grad for it in (agent, untied)))


@pytest.mark.parametrize("script", [ddpg, sac])
def test_actors_and_critics(script):
    def make(interface, args):
        sizes = (64, 2) if script is ddpg else (args,)
        return script.Actor(interface, 2, 64), script.Critics(interface, 2, *sizes)

    actor, critics = tied(script, "navigate", make)
    (seen, mirrored), action = boat_scenes(), torch.rand(3, 2)
    assert actor.decide(seen)[:, 1].abs().min() > 1e-3
    torch.testing.assert_close(actor.decide(mirrored), actor.decide(seen) * TURN)
    torch.testing.assert_close(critics(mirrored, action * TURN), critics(seen, action))
    if script is sac:
        torch.testing.assert_close(actor(mirrored, action * TURN)[1], actor(seen, action)[1])


@pytest.mark.parametrize(
    ("script", "make"),
    [
        (dqn, lambda interface, _: [dqn.QNetwork(interface, 292, 64)]),
        (dqn_hierarchical, lambda interface, args: [dqn_hierarchical.Controller(interface, args)]),
    ],
)
def test_the_cars_choices(script, make):
    (network,) = tied(script, "car2d", make)
    choices = torch.tensor(TASKS["car2d"].make_options().interface().choices)
    commands, mirrored = (choices[network.decide(it)] for it in car_scenes())
    assert (commands[:, 0] > 0).any() and (commands[:, 0] < 0).any()
    torch.testing.assert_close(mirrored, commands * torch.tensor([-1, 1, 1]))


def test_a_mirrored_road_gives_the_car_the_mirrored_observation():
    simulator = TASKS["car2d"].make_batch(2, world="multiple", randomization="none")
    simulator.reset(seed=3)
    state, shapes = simulator.state, simulator.shapes
    state[1], shapes[1] = state[0], shapes[0]
    state["y"][1] *= -1
    shapes["y"][1] *= -1
    shapes["sin"][1] *= -1
    for belief in ("ahead_x", "beside_x", "edge_y"):
        state["belief"][belief][1] = state["belief"][belief][0][::-1] * (-1 if belief == "edge_y" else 1)
    state["belief"]["edge_until_x"] = 0
    for _ in range(15):
        observation, *_ = simulator.drive(np.array([[0.1, 1, 0], [-0.1, 1, 0]]))
    (matrix, other_matrix), (own, other) = observation["matrix"], observation["state"]
    assert np.abs(matrix - other_matrix).mean() > 0.05 and np.abs(own[[0, 4, 5, 6]]).min() > 1e-3
    np.testing.assert_allclose(other_matrix, matrix[:, ::-1], atol=0.02)
    np.testing.assert_allclose(other, simulator.options.mirrored("state", own), atol=1e-5)


@pytest.mark.parametrize("script", [ppo_consistency, ddpg, sac, dqn])
def test_a_plugins_reward_may_tell_left_from_right(script, monkeypatch):
    def symmetric(*flags):
        return parse_run(script.Args, script.DEFAULTS, ["--env", "line", *flags]).symmetric

    assert symmetric()
    monkeypatch.setitem(REWARD_TERMS, "line", {"keep_right": None})
    assert not symmetric() and symmetric("--symmetric")
