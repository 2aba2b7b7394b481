"""Worked numbers for what the trainers compute."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tiller.algos import ddpg, dqn, dqn_hierarchical, ppo_consistency, qlearning, sac
from tiller.algos.toolkit.curriculum import Curriculum, slope
from tiller.algos.toolkit.encoder import Encoder, Normalizer
from tiller.algos.toolkit.envs import TorchEnvs
from tiller.algos.toolkit.layers import PixelConvolution, StripConvolution, TileConvolution
from tiller.algos.toolkit.optimizer import Optimizer, orthogonalize
from tiller.algos.toolkit.replay_buffer import ReplayBuffer, Transitions
from tiller.algos.toolkit.rollout_buffer import RolloutBuffer, estimate_advantages
from tiller.algos.toolkit.statistics import (
    RunningDeviation,
    explained_variance,
    gaussian_entropy,
    gaussian_log_prob,
)
from tiller.common.errors import UserError
from tiller.envs.interface import Input
from tiller.envs.tasks import TASKS


def column(*values):
    return torch.tensor(values)[:, None]


def interface_of(task, **options):
    return TASKS[task].make_options(**options).interface()


def short_episodes(steps):
    simulator = TASKS["navigate"].make_batch(1, max_episode_steps=steps, sensors="lidar")
    envs = TorchEnvs(simulator, torch.device("cpu"))
    envs.reset(0)
    return envs


@pytest.mark.parametrize(("terminated", "second"), [(True, 2 - 20), (False, 2 + 0.9 * 30 - 20)])
def test_advantages_stop_at_an_episodes_end_and_time_outs_bootstrap(terminated, second):
    # Step 1 ends an episode in the state valued 30, and step 2 only starts the next.
    rollout = SimpleNamespace(
        rewards=column(1.0, 2.0, 0.0, 4.0),
        values=column(10.0, 20.0, 30.0, 40.0, 50.0),
        terminated=column(False, terminated, False, False),
        live=column(True, True, False, True),
    )
    advantages = estimate_advantages(rollout, gamma=0.9, gae_lambda=0.5)
    assert advantages[:, 0].tolist() == pytest.approx([1 + 18 - 10 + 0.45 * second, second, 0, 4 + 45 - 40])


def test_a_rollout_holds_the_true_last_observation_of_a_time_out():
    envs = short_episodes(2)
    args = ppo_consistency.Args(rollout_steps=4, first_mean=5.0)
    rollout, agent = RolloutBuffer(envs, 4), ppo_consistency.Agent(envs.interface, 2, args)
    ppo_consistency.collect(
        agent, envs, rollout, torch.zeros(1, args.memory_size), torch.full((2,), -3.0), args
    )
    assert rollout.live[:, 0].tolist() == [True, True, False, True]
    assert not rollout.terminated.any()
    assert rollout.observations["state"][:, 0, 4].tolist() == [
        0,
        1,
        1,
        0,
        1,
    ]  # the speed; a new boat is at rest


def test_the_clipped_objective_stops_paying_past_the_clip_and_never_stops_charging():
    ratio = torch.tensor([1.1, 1.5, 0.5, 1.5, 0.5], requires_grad=True)
    objective = ppo_consistency.clipped_objective(ratio, torch.tensor([2.0, 2.0, 2.0, -1.0, -1.0]), clip=0.2)
    assert objective.tolist() == pytest.approx([2.2, 2.4, 1.0, -1.5, -0.8])
    objective.sum().backward()
    assert ratio.grad.tolist() == pytest.approx([2, 0, 2, -1, 0])


def test_the_logged_statistics():
    offsets, deviation = torch.tensor([[0.3, -1.0]]), torch.tensor([0.5, 2.0])
    normal = torch.distributions.Normal(torch.zeros(2), deviation)
    torch.testing.assert_close(gaussian_log_prob(offsets, deviation.log()), normal.log_prob(offsets).sum(1))
    torch.testing.assert_close(gaussian_entropy(deviation.log()), normal.entropy().sum())
    assert explained_variance(torch.tensor([1.0, 3.0]), torch.tensor([0.0, 4.0])) == pytest.approx(0.75)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_fast_convolutions_and_their_gradients_are_torchs(bfloat16):
    torch.manual_seed(0)
    patches, images = PixelConvolution(3, 8, (6, 3), (6, 3)), torch.randint(256, (5, 32, 31, 3)).byte()
    strips, matrix = StripConvolution(3, 16, 4, 4), torch.rand(5, 3, 64)
    tiles, maps = TileConvolution(3, 8, 2, 2), torch.randn(5, 3, 6, 4)
    pixels = images.permute(0, 3, 1, 2) / 128 - 1
    for layer, inputs, expected in (
        (patches, images, torch.conv2d(pixels, patches.weight, patches.bias, (6, 3)).relu()),
        (tiles, maps, torch.conv2d(maps, tiles.weight, tiles.bias, 2)),
        (strips, matrix, torch.conv1d(matrix, strips.weight, strips.bias, 4).flatten(1)),
    ):
        with torch.autocast("cpu", enabled=bfloat16):
            actual = layer(inputs).float()
        direction = torch.randn_like(actual)
        ours, theirs = (
            (it, *torch.autograd.grad(it, [*layer.parameters()], direction)) for it in (actual, expected)
        )
        for one, other in zip(ours, theirs, strict=True):
            assert (one - other).abs().max() < (2e-2 if bfloat16 else 1e-4) * other.abs().max()


def test_the_encoder_reads_every_part_or_says_that_it_cannot():
    shapes = {"vector": (5,), "matrix": (2, 8), "image": (12, 12, 3)}
    parts = {
        name: Input(shape=shape, dtype="uint8" if name == "image" else "float32", meaning="")
        for name, shape in shapes.items()
    }
    interface = interface_of("line").model_copy(update={"observation": parts})
    encoder, blank = Encoder(interface), one_step(interface, 0).observations
    assert encoder(blank).shape == (1, encoder.size)
    for name in parts:
        assert not torch.equal(encoder(blank | {name: blank[name] + 200}), encoder(blank))
    with pytest.raises(UserError, match=r"'depth'.*\(4, 4, 4\)"):
        Encoder(interface.model_copy(update={"observation": {"depth": Input(shape=(4, 4, 4), meaning="")}}))


def test_without_muon_the_optimizer_is_torchs_adam():
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 1, 600).view(20, 30)) for _ in range(2))
    for weight, optimizer in (
        (ours, Optimizer(([ours], 0.01), muon=False)),
        (theirs, torch.optim.Adam([theirs], 0.01, eps=1e-5)),
    ):
        for _ in range(5):
            optimizer.zero_grad()
            weight.sin().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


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
    together = agent(seen, None, column(True, False, False, True, False), torch.ones_like(blank))[0]
    for step in range(5):
        memory = blank if step in (0, 3) else memory  # noqa: F821
        mean, memory = agent.decide({name: part[step, None] for name, part in seen.items()}, memory)
        torch.testing.assert_close(mean, together[step])
    assert not torch.allclose(agent.decide({name: part[4:] for name, part in seen.items()}, blank)[0], mean)


def lesson_after(rates, schedule="adaptive"):
    curriculum = Curriculum(schedule, 3, episodes=400, flat=0.05, mastery=0.6, points=4)
    for step, rate in enumerate(rates):
        curriculum.update(100, round(100 * rate), (step + 1) / 20)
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


def act(envs, replay, action):
    before, actions = (envs.observation, envs.first), torch.tensor([action])
    replay.add(*before, actions, *envs.step(actions))


def test_replay_sums_rewards_to_an_episodes_end_and_never_past_it():
    envs = short_episodes(3)
    replay, rewards, seen = ReplayBuffer(envs, 8, gamma=0.5, n_steps=2), [], [envs.observation["lidar"]]
    for step in range(11):  # steps 3 and 7 only start episodes, and the ring keeps those from 4 on
        act(envs, replay, [step / 10, 0.0])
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
    replay = ReplayBuffer(envs, 10, gamma=0.5, n_steps=1)
    act(envs, replay, [0.0, 0.0])
    act(envs, replay, [0.0, 0.0])
    sample = replay.sample(1)
    assert sample.returns < -9 and sample.discounts == 0


@pytest.mark.parametrize(("ending_share", "expected"), [(0.0, 20 / 97), (0.5, 0.5 + 0.5 * 20 / 97)])
def test_replay_draws_its_share_from_the_steps_before_an_ending(ending_share, expected):
    envs = short_episodes(1000)
    replay = ReplayBuffer(envs, 100, gamma=0.5, n_steps=1, ending_share=ending_share)
    for step in range(260):  # the ring keeps those from 161 on, and turns over within the last 20 before 205
        flags = torch.tensor([step in (150, 206)]), torch.tensor([step in (148, 204)])
        replay.add(envs.observation, flags[0], torch.full((1, 2), step), torch.zeros(1), flags[1])
    torch.manual_seed(0)
    steps = replay.sample(20_000).actions[:, 0]
    assert set(steps.tolist()) == set(range(161, 259)) - {205}
    assert ((steps > 184) & (steps <= 204)).float().mean() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("decay", "second"), [(0.0, 5.0), (0.875, 2.0)])
def test_a_running_deviation_starts_at_the_first_batchs(decay, second):
    deviation = RunningDeviation(decay)
    assert deviation(torch.tensor([3.0, 5.0])) == 1
    assert deviation(torch.tensor([-5.0, 5.0])) == second  # 0.875 x 1 + 0.125 x 25 = 4


def test_the_normalizer_matches_numpy():
    samples = np.random.default_rng(0).normal(3, 2, (70, 20)).astype(np.float32)
    normalizer = Normalizer(interface_of("navigate"), ["lidar"])
    for part in np.split(samples, [10, 50]):
        normalizer.update({"lidar": torch.from_numpy(part)})
    np.testing.assert_allclose(normalizer.mean, samples.mean(0), rtol=1e-5)
    np.testing.assert_allclose(normalizer.variance, samples.var(0), rtol=1e-4)


@pytest.mark.parametrize("rows", [36, 48])  # the longer takes the way through square factors
def test_muon_keeps_a_gradients_directions_and_levels_their_sizes(rows):
    gradient = torch.randn(rows, 20, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.2, 3, 20)
    left, sizes, right = torch.linalg.svd(gradient, full_matrices=False)
    sizes /= gradient.norm()
    for _ in range(4):
        sizes = 3.4445 * sizes - 4.7750 * sizes**3 + 2.0315 * sizes**5
    torch.testing.assert_close(orthogonalize(gradient), left * sizes @ right, atol=1e-4, rtol=0)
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
    return Transitions(
        observation, torch.tensor([action]), torch.tensor([1.0]), torch.tensor([0.5]), observation
    )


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
    loss = ddpg.critic_loss(critics, actor, critics, one_step(interface, [0.0, 0.0]), target_noise=0.1)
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


def test_sacs_log_probability_is_that_of_a_squashed_gaussian_and_its_target_counts_entropy():
    torch.manual_seed(0)
    interface = interface_of("line")
    actor, critics = sac.Actor(interface, 2, 8), sac.Critics(interface, 2, sac.Args())
    answering(actor.layers[-1], 0.5, -1.0, -1.0, -1.0)  # a log deviation of -2, halfway up its range
    batch = one_step(interface, [0.0, 0.0])
    normal = torch.distributions.Normal(torch.tensor([0.5, -1.0]), np.exp(-2))
    squashed = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    torch.manual_seed(1)
    actions, log_probs = actor(batch.observations, torch.randn(1, 2))
    assert log_probs.item() == pytest.approx(squashed.log_prob(actions).sum().item(), abs=1e-4)
    answering(critics.first[-1], 8.0)
    answering(critics.second[-1], 4.0)
    target = 1 + 0.5 * (4 - 0.2 * log_probs.item())
    torch.manual_seed(1)
    loss = sac.critic_loss(actor, critics, critics, batch, torch.tensor(0.2))
    assert loss.item() == pytest.approx(((8 - target) ** 2 + (4 - target) ** 2) / 2)


@pytest.mark.parametrize("max_norm", [0.5, 100.0])
def test_gradients_are_clipped_as_torch_clips_them(max_norm):
    ours, theirs = (torch.nn.Linear(3, 2) for _ in range(2))
    for layer in (ours, theirs):
        layer.weight.grad, layer.bias.grad = torch.arange(6.0).view(2, 3), torch.tensor([3.0, -4.0])
    Optimizer((ours.parameters(), 0.1), muon=False).clip_gradients(max_norm)
    torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
    torch.testing.assert_close([ours.weight.grad, ours.bias.grad], [theirs.weight.grad, theirs.bias.grad])
