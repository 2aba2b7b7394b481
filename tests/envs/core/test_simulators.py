"""What every task's simulator promises."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import tiller.envs
from tiller.common.errors import UserError
from tiller.envs.core.simulator import Purpose
from tiller.envs.evaluation import Trial, evaluate
from tiller.policies import load_driver

TASKS = tiller.envs.TASKS
pytestmark = pytest.mark.parametrize("task", TASKS)


def batch(task, size=4, **options):
    envs = gymnasium.make_vec(TASKS[task].gym_id, size, **options)
    envs.action_space.seed(0)
    return envs


def test_passes_gymnasiums_checker(task):
    check_env(gymnasium.make(TASKS[task].gym_id, render_mode="rgb_array").unwrapped)


def test_the_step_after_an_episodes_end_only_starts_the_next(task):
    envs = batch(task, max_episode_steps=3)
    assert envs.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    envs.reset(seed=0)
    for _ in range(3):
        observation, _, terminated, truncated, _ = envs.step(envs.action_space.sample())
    assert truncated.all() and not terminated.any()
    assert observation in envs.observation_space
    observation, rewards, terminated, truncated, _ = envs.step(envs.action_space.sample())
    assert not (rewards.any() or terminated.any() or truncated.any())
    for name, part in batch(task, 8).reset(seed=0)[0].items():
        np.testing.assert_array_equal(observation[name], part[4:])


def test_an_episode_depends_on_its_seed_and_number_alone(task):
    def returns(size, threads=1, **changes):
        trial = Trial(load_driver("random", task), TASKS[task].make_options(), threads=threads, **changes)
        return evaluate(trial, 6, batch=size).metrics["mean_return"]

    alone = returns(1)
    assert len(alone) == 6
    np.testing.assert_array_equal(returns(4), alone)
    assert not np.isin(returns(6, seed=1), alone).all()
    assert not np.isin(returns(6, purpose=Purpose.TRAINING), alone).all()


def test_threads_change_nothing(task):
    one, two = batch(task, 9, threads=1), batch(task, 9, threads=2)
    two.min_envs_per_thread = 1
    for envs in (one, two):
        envs.reset(seed=3)
    for _ in range(40):
        actions = one.action_space.sample()
        np.testing.assert_equal(one.step(actions), two.step(actions))


def test_a_saved_simulator_goes_on_exactly(task):
    original, copy = batch(task, max_episode_steps=12), batch(task, max_episode_steps=12)
    original.reset(seed=5)
    for _ in range(20):
        original.step(original.action_space.sample())
    copy.load_state_dict(original.state_dict())
    for _ in range(20):
        actions = original.action_space.sample()
        np.testing.assert_equal(copy.step(actions), original.step(actions))


def test_a_partial_reset_leaves_the_others_alone(task):
    envs, untouched = batch(task), batch(task)
    mask = np.array([False, True, False, False])
    for it in (envs, untouched):
        it.reset(seed=2)
    envs.reset(options={"reset_mask": mask})
    actions = envs.action_space.sample()
    ours, theirs = envs.step(actions)[0], untouched.step(actions)[0]
    assert envs.state["index"].tolist() == [0, 4, 2, 3]
    for name in ours:
        np.testing.assert_array_equal(ours[name][~mask], theirs[name][~mask])


def test_bad_input_is_refused(task):
    envs = batch(task)
    envs.reset(seed=0)
    with pytest.raises(UserError, match="shape"):
        envs.step(envs.action_space.sample()[:2])
    with pytest.raises(UserError, match=r"actions must be integers|finite"):
        envs.step(np.full(envs.action_space.shape, np.nan))
    with pytest.raises(UserError, match="no option 'wrold'"):
        batch(task, wrold="x")
    with pytest.raises(UserError, match="atlantis"):
        batch(task, world="atlantis")


def test_a_repeated_action_is_several_steps_that_stop_at_the_episodes_end(task):
    held, plain = batch(task, max_episode_steps=4, action_repeat=3), batch(task, max_episode_steps=4)
    for it in (held, plain):
        it.reset(seed=1)
    for count in (3, 1, 1, 3):
        actions = plain.action_space.sample()
        steps = [plain.step(actions) for _ in range(count)]
        observation, rewards, _, truncated, _ = held.step(actions)
        np.testing.assert_equal((observation, truncated), (steps[-1][0], steps[-1][3]))
        np.testing.assert_allclose(rewards, sum(step[1] for step in steps), atol=1e-6)
