"""Worked numbers for what the trainers compute."""

import numpy as np
import pytest
import torch

from tiller.algos import ddpg, dqn, dqn_hierarchical, ppo_consistency, qlearning
from tiller.algos.toolkit.batch import Batch
from tiller.algos.toolkit.curriculum import Curriculum, slope
from tiller.algos.toolkit.layers import Normalizer
from tiller.algos.toolkit.optimizer import orthogonalize
from tiller.algos.toolkit.replay import Replay, Sample
from tiller.algos.toolkit.rollout import Rollout, estimate_advantages
from tiller.envs.tasks import TASKS


def column(*values):
    return torch.tensor(values)[:, None]


def interface_of(task, **options):
    return TASKS[task].make_options(**options).interface()


def short_episodes(steps):
    simulator = TASKS["navigate"].make_batch(1, max_episode_steps=steps, sensors="lidar")
    batch = Batch(simulator, torch.device("cpu"))
    batch.restart(0)
    return batch


@pytest.mark.parametrize(("terminated", "second"), [(True, 2 - 20), (False, 2 + 0.9 * 30 - 20)])
def test_advantages_stop_at_an_episodes_end_and_time_outs_bootstrap(terminated, second):
    # Step 1 ends an episode in the state valued 30, and step 2 only starts the next.
    advantages = estimate_advantages(
        rewards=column(1.0, 2.0, 0.0, 4.0),
        values=column(10.0, 20.0, 30.0, 40.0, 50.0),
        terminated=column(False, terminated, False, False),
        live=column(True, True, False, True),
        gamma=0.9,
        gae_lambda=0.5,
    )
    assert advantages[:, 0].tolist() == pytest.approx([1 + 18 - 10 + 0.45 * second, second, 0, 4 + 45 - 40])


def test_a_rollout_holds_the_true_last_observation_of_a_time_out():
    envs = short_episodes(2)
    rollout = Rollout(envs, 4)
    for step in range(4):
        rollout.observe(step, envs, torch.zeros(1))
        rollout.act(step, envs, torch.tensor([[1.0, 0.0]]), torch.zeros(1))
    rollout.observe(4, envs, torch.zeros(1))
    assert rollout.live[:, 0].tolist() == [True, True, False, True]
    assert not rollout.terminated.any()
    assert rollout.observations["state"][:, 0, 4].tolist() == [
        0,
        1,
        1,
        0,
        1,
    ]  # the speed; a new boat is at rest


def test_the_consistency_loss_penalises_change_within_an_episode_only():
    means = torch.tensor([[[0.0, 0.0]], [[0.3, 0.4]], [[9.0, 9.0]], [[9.0, 8.0]]], requires_grad=True)
    loss = ppo_consistency.consistency_loss(means, column(True, False, True, False))
    assert loss.item() == pytest.approx((0.25 + 1) / 2)
    loss.backward()
    assert means.grad[:2, 0].flatten().tolist() == pytest.approx([-0.3, -0.4, 0.3, 0.4])


def test_the_recurrent_core_gives_the_same_step_by_step_and_forgets_at_a_new_episode():
    torch.manual_seed(0)
    agent = ppo_consistency.Agent(interface_of("navigate", sensors="lidar"), 2, ppo_consistency.Args())
    seen, blank = {"lidar": torch.rand(5, 20), "state": torch.rand(5, 8)}, torch.zeros(1, agent.memory_size)
    together = agent(seen, column(True, False, False, True, False), torch.ones_like(blank))[0]
    for step in range(5):
        memory = blank if step in (0, 3) else memory  # noqa: F821
        mean, memory = agent.decide({name: part[step, None] for name, part in seen.items()}, memory)
        torch.testing.assert_close(mean, together[step])
    assert not torch.allclose(agent.decide({name: part[4:] for name, part in seen.items()}, blank)[0], mean)


def lesson_after(rates, schedule="adaptive"):
    curriculum = Curriculum(schedule, 3, episodes=400, flat=0.05, mastery=0.6, points=4)
    for step, rate in enumerate(rates):
        curriculum.update({"episodes": 100, "success_rate": rate}, (step + 1) / 20)
    return curriculum.lesson


def test_the_slope_rule():
    assert slope([0.1, 0.3, 0.2, 0.4]) == pytest.approx(0.24)
    assert lesson_after([0.8, 0.82, 0.79, 0.81]) == 1
    assert lesson_after([0.8, 0.82, 0.79]) == 0
    assert lesson_after([0.7, 0.8, 0.9, 1.0]) == lesson_after([1.0, 0.9, 0.8, 0.7]) == 0
    assert lesson_after([0.0] * 20) == 0
    assert lesson_after([0.9] * 7) == 1 and lesson_after([0.9] * 20) == 2
    assert [lesson_after([0.0] * steps, "fixed") for steps in (2, 4, 7)] == [0, 1, 2]
    assert lesson_after([], "none") == 2


def test_replay_sums_rewards_to_an_episodes_end_and_never_past_it():
    envs = short_episodes(3)
    replay, rewards, seen = Replay(envs, 7, gamma=0.5, n_steps=2), [], [envs.observation["lidar"]]
    for step in range(10):  # steps 3 and 7 only start episodes, and the ring keeps those from 4 on
        replay.act(torch.tensor([[step / 10, 0.0]]))
        rewards.append(float(envs.simulator.state["terms"].sum()))
        seen.append(envs.observation["lidar"])
    torch.manual_seed(0)
    sample = replay.sample(100)
    steps = (sample.actions[:, 0] * 10).round().int().tolist()
    assert set(steps) == {4, 5, 6, 8}
    for row, step in enumerate(steps):
        taken = 1 if step == 6 else 2
        assert sample.returns[row] == pytest.approx(rewards[step] + 0.5 * rewards[step + 1] * (taken == 2))
        assert sample.discounts[row] == 0.5**taken
        assert torch.equal(sample.observations["lidar"][row], seen[step][0])
        assert torch.equal(sample.next_observations["lidar"][row], seen[step + taken][0])


def test_replay_gives_a_crash_no_future():
    envs = short_episodes(50)
    envs.simulator.state["y"] = 0.1
    replay = Replay(envs, 10, gamma=0.5, n_steps=1)
    replay.act(torch.zeros(1, 2))
    sample = replay.sample(1)
    assert sample.returns < -9 and sample.discounts == 0


def test_the_normalizer_matches_numpy():
    samples = np.random.default_rng(0).normal(3, 2, (70, 20)).astype(np.float32)
    normalizer = Normalizer(interface_of("navigate"), ["lidar"])
    for part in np.split(samples, [10, 50]):
        normalizer.update({"lidar": torch.from_numpy(part)})
    np.testing.assert_allclose(normalizer.mean, samples.mean(0), rtol=1e-5)
    np.testing.assert_allclose(normalizer.variance, samples.var(0), rtol=1e-4)


def test_muon_keeps_a_gradients_directions_and_levels_their_sizes():
    gradient = torch.randn(48, 20, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.2, 3, 20)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    torch.testing.assert_close(left.T @ orthogonalize(gradient) @ right.T, torch.eye(20), atol=0.35, rtol=0)


def test_a_table_entry_moves_towards_the_mean_target_of_live_cars():
    table = qlearning.Table(interface_of("line", state="binned", actions="three"), 3)
    states = torch.eye(len(table.values))[[2, 2, 2, 5]]
    targets, live = torch.tensor([10.0, 20.0, 99.0, 4.0]), torch.tensor([True, True, False, True])
    table.learn({table.part: states}, torch.tensor([1, 1, 1, 0]), targets, live, rate=0.2)
    assert table.values[2, 1] == pytest.approx(3) and table.values[5, 0] == pytest.approx(0.8)
    assert table.values.count_nonzero() == 2


def answering(layer, *values):
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor(values)


def one_step(interface, action):
    observation = {name: torch.from_numpy(part) for name, part in interface.blank_observation(1).items()}
    return Sample(observation, torch.tensor([action]), torch.tensor([1.0]), torch.tensor([0.5]), observation)


def test_dqn_picks_with_the_online_network_and_values_with_the_target():
    interface = interface_of("line", actions="three")
    online, target = (dqn.QNetwork(interface, 3, 8) for _ in range(2))
    for network, values in ((online, (-1.0, 3.0, -2.0)), (target, (6.0, -2.0, -4.0))):
        answering(network.value, 0.0)
        answering(network.advantages, *values)
    assert dqn.value_loss(online, target, one_step(interface, 2)).item() == pytest.approx(
        (-2 - (1 - 0.5 * 2)) ** 2
    )


def test_td3_bootstraps_from_the_lower_critic():
    interface = interface_of("line")
    actor, critics = ddpg.Actor(interface, 2, 8), ddpg.Critics(interface, 2, 8, 2)
    answering(critics.critics[0][-1], 8.0)
    answering(critics.critics[1][-1], 4.0)
    loss = ddpg.critic_loss(critics, actor, critics, one_step(interface, [0.0, 0.0]), blur=0.1)
    assert loss.item() == pytest.approx(((8 - 3) ** 2 + (4 - 3) ** 2) / 2)


@pytest.mark.parametrize(("selection", "degrees", "trained"), [(2, 0, None), (5, 2.5, 1), (11, -90, 2)])
def test_the_hierarchy_composes_an_action_and_trains_only_the_side_that_chose(selection, degrees, trained):
    interface = interface_of("car2d")
    controller = dqn_hierarchical.Controller(interface, dqn_hierarchical.Args())
    answering(controller.selector.head, 0.0, *torch.eye(12)[selection].tolist())
    answering(controller.left.head, 0.0, *torch.linspace(1, 0, 8).tolist())
    answering(controller.right.head, 0.0, *torch.linspace(0, 1, 8).tolist())
    action = controller.decide(one_step(interface, 0).observations).item()
    assert interface.choices[action] == pytest.approx(
        (np.radians(degrees), selection // 2 % 2, selection % 2)
    )
    losses = dqn_hierarchical.value_losses(controller, controller.selector, one_step(interface, action))
    assert [index for index, loss in enumerate(losses) if loss > 0] == [0] + [trained] * bool(trained)


def test_dqns_value_of_one_action_is_the_dueling_sum_over_all():
    torch.manual_seed(0)
    interface = interface_of("line", actions="nine")
    network = dqn.QNetwork(interface, 9, 8)
    observation = {name: torch.randn(5, *part.shape) for name, part in interface.observation.items()}
    hidden = network.hidden(network.features(observation)).relu()
    advantages = network.advantages(hidden)
    expected = network.value(hidden) + advantages - advantages.mean(1, keepdim=True)
    values = torch.stack([network(observation, torch.full((5,), action)) for action in range(9)], 1)
    torch.testing.assert_close(values, expected)
    assert torch.equal(network.decide(observation), expected.argmax(1))
