"""Navigate's layouts, lidar, contact, reward and camera."""

import math

import gymnasium
import numpy as np
import pytest
from shapely import LineString, MultiLineString, Point, affinity, box, union_all

import tiller.envs  # noqa: F401
from tiller.envs.core.episode import Outcome
from tiller.envs.core.records import as_record
from tiller.envs.physics import scenery
from tiller.envs.physics.shapes import CONE, CUBE, CYLINDER, SPHERE
from tiller.envs.vehicles import load_vehicle


def world(size=1, seed=0, **options):
    envs = gymnasium.make_vec("tiller/Navigate-v0", size, **{"sensors": "lidar", "rate": 1} | options)
    envs.reset(seed=seed)
    return envs


def stage(*shapes, at=(2.5, 0.5), heading=math.pi / 2, goal=(2.5, 4.5), **options):
    """One vehicle among the given (kind, x, y, half-width, height), with no noise."""
    envs = world(randomization="none", **options)
    env = envs.state[0]
    env["x"], env["y"], env["goal_x"], env["goal_y"] = *at, *goal
    env["heading"], env["cos"], env["sin"] = heading, math.cos(heading), math.sin(heading)
    env["aim_x"], env["aim_y"], env["leg_x"], env["leg_y"] = *goal, *at
    env["to_goal_m"], env["shape_count"], env["obstacle_count"] = (
        math.dist(at, goal),
        len(shapes),
        len(shapes),
    )
    for slot, (kind, x, y, half, height) in zip(envs.shapes[0], shapes, strict=False):
        slot["kind"], slot["x"], slot["y"], slot["height_m"] = kind, x, y, height
        slot["half_x"], slot["half_y"], slot["cos"], slot["sin"], slot["colour"] = (
            half,
            half,
            1,
            0,
            (255, 0, 0),
        )
    return envs


def drive(envs, v, w):
    """Hold one command to the episode's end, and return the final state."""
    while not any(envs.drive([[v, w]])[2:4]):
        pass
    return envs.state[0]


def rectangle(x, y, half_x, half_y, yaw):
    return affinity.translate(
        affinity.rotate(box(-half_x, -half_y, half_x, half_y), yaw, use_radians=True), x, y
    )


def outlines(envs, index):
    return [
        rectangle(it["x"], it["y"], it["half_x"], it["half_y"], math.atan2(it["sin"], it["cos"]))
        if it["kind"] == CUBE
        else Point(it["x"], it["y"]).buffer(it["half_x"], quad_segs=128)
        for it in envs.shapes[index, : envs.state[index]["shape_count"]]
    ]


def first_hit(solids, x, y, angle, longest):
    hit = LineString([(x, y), (x + longest * math.cos(angle), y + longest * math.sin(angle))]).intersection(
        solids
    )
    return longest if hit.is_empty else hit.distance(Point(x, y))


def test_the_field_is_as_hard_as_stated():
    envs = world(2000)
    state, shapes = envs.state, envs.shapes
    assert (state["shape_count"] == 8).all() and (state["y"] == 0.5).all() and (state["goal_y"] == 4.5).all()
    quantiles = np.linspace(0, 1, 5)
    for values, low, high in [
        (state["x"], 0.5, 4.5),
        (state["goal_x"], 0.5, 4.5),
        (state["heading"], 0, math.pi),
        (shapes["half_x"], 0.12, 0.35),
        (shapes["x"], 0, 5),
    ]:
        np.testing.assert_allclose(
            np.quantile(values, quantiles), low + (high - low) * quantiles, atol=0.03 * (high - low)
        )
    assert np.bincount(shapes["kind"].ravel()) / shapes.size == pytest.approx([0.25] * 4, abs=0.02)
    solids = [union_all(outlines(envs, index)) for index in range(300)]
    assert (
        0.4999
        < min(it.distance(Point(env["x"], env["y"])) for it, env in zip(solids, state, strict=False))
        < 0.52
    )
    assert (
        0.3999
        < min(it.distance(Point(env["goal_x"], 4.5)) for it, env in zip(solids, state, strict=False))
        < 0.42
    )


def test_lessons_have_two_five_and_eight_obstacles():
    envs = world()
    for envs.lesson, count in enumerate((2, 5, 8)):
        envs.reset()
        assert envs.state["shape_count"] == count


def test_no_randomization_is_one_layout_one_period_and_no_noise():
    envs = world(50, randomization="none", rate=None)
    assert (envs.shapes == envs.shapes[0]).all() and (envs.state["period_s"] == 1).all()
    np.testing.assert_array_equal(*(envs.drive(np.zeros((50, 2)))[0]["lidar"] for _ in range(2)))
    periods = world(500, rate=None).state["period_s"]
    assert 0.2 <= periods.min() < 0.25 and 1.15 < periods.max() <= 1.2


@pytest.mark.parametrize("name", ["field", "scene2"])
def test_rays_agree_with_shapely(name):
    envs = world(15, world=name)
    walls = MultiLineString(envs.world.site.segments.reshape(-1, 2, 2).tolist())
    for index, env in enumerate(envs.state):
        solids = union_all([walls, *outlines(envs, index)])
        expected = [
            first_hit(solids, env["x"], env["y"], env["heading"] + angle, 5.6) for angle in envs.angles
        ]
        np.testing.assert_allclose(envs.true_ranges(index, envs.angles), expected, atol=1e-3)


def test_indexed_scenery_agrees_with_shapely():
    rng = np.random.default_rng(1)
    corners = rng.uniform(-6, 6, (60, 2))
    segments = np.hstack(
        [corners, corners + rng.uniform(-3, 3, (60, 2)) * rng.integers(0, 2, (60, 2)) + [0.01, 0]]
    )
    discs = np.hstack([rng.uniform(-6, 6, (40, 2)), rng.uniform(0.02, 0.4, (40, 1))])
    index = scenery.index_scenery(segments, discs, 0.7)
    posts = [Point(x, y).buffer(radius, quad_segs=128) for x, y, radius in discs]
    solids = union_all([MultiLineString(segments.reshape(-1, 2, 2).tolist()), *posts])
    jackal = as_record(load_vehicle("jackal"))[0]
    for x, y, yaw in rng.uniform(-8, 8, (120, 3)):
        gap = solids.distance(rectangle(x, y, 0.229, 0.208, yaw))
        ours = scenery.gap_to_scenery(index, jackal, x, y, math.cos(yaw), math.sin(yaw))
        assert max(ours, 0) == pytest.approx(min(gap, 0.35), abs=1e-3)
        if gap:
            angles, ranges = np.array([yaw, 0, math.pi / 2]), np.full(3, 9, np.float32)
            scenery.cast_at_scenery(
                index, x, y, *np.array([np.cos(angles), np.sin(angles)], np.float32), ranges
            )
            np.testing.assert_allclose(
                ranges, [first_hit(solids, x, y, angle, 9) for angle in angles], atol=2e-3
            )


def test_the_lidar_has_two_centimetres_of_noise_and_loses_one_return_in_a_hundred():
    envs = world(2000)
    truth = np.array([envs.true_ranges(index, envs.angles) for index in range(2000)])
    read = 0.405 / envs.observation["lidar"] - 0.405
    in_range = truth < 5.4
    lost = in_range & (read > 5.59)
    assert lost.sum() / in_range.sum() == pytest.approx(0.01, abs=0.002)
    assert (read - truth)[in_range & ~lost].std() == pytest.approx(0.02, abs=0.001)


@pytest.mark.parametrize("rate", [0.1, 1, 5])
def test_contact_is_found_along_the_motion_at_any_period(rate):
    grazed = drive(stage((CYLINDER, 2.5 + 0.154, 2.0, 0.02, 1), rate=rate), 0.1, 0)
    assert grazed["outcome"] == Outcome.COLLISION
    assert grazed["y"] == pytest.approx(2 - math.sqrt(0.155**2 - 0.154**2), abs=0.006)
    missed = drive(stage((CYLINDER, 2.5 + 0.156, 2.0, 0.02, 1), rate=rate), 0.1, 0)
    assert missed["outcome"] == Outcome.SUCCESS and missed["time_s"] == pytest.approx(37, abs=0.06)


def test_a_rectangle_turning_on_the_spot_hits_with_its_corner():
    envs = stage((CYLINDER, 5.0, 5.3, 0.02, 1), at=(5, 5), heading=0, vehicle="jackal", rate=10)
    assert drive(envs, 0, 1)["outcome"] == Outcome.COLLISION
    assert envs.state["heading"] == pytest.approx(math.acos((0.208 + 0.02) / 0.3), abs=0.02)


def test_delay_and_acceleration_limit_the_start():
    envs = stage(at=(5, 1), goal=(5, 10), vehicle="jackal", rate=10)
    speeds = [envs.drive([[2, 0]])[0]["state"][0, 4] * 2 for _ in range(7)]
    assert speeds == pytest.approx([0, 0.4, 0.8, 1.2, 1.6, 2, 2], abs=0.01)


def test_reward_terms_are_equations_two_to_five():
    terms = stage().drive([[0.05, -0.1]])[4]["reward_terms"][0]
    assert terms == pytest.approx([0, 0.01, 0.04 * 0.25 * math.cos(0.5) - 0.05, 0, 0, 0])
    assert stage(heading=-1).drive([[0.1, 0]])[4]["reward_terms"][0, 1] == pytest.approx(-0.01)
    assert drive(stage(), 0.1, 0)["terms"][0] == 2
    assert drive(stage(heading=0), 0.1, 0)["terms"][0] == -10


@pytest.mark.parametrize("shaping", [{}, "trainer"])
def test_parking_and_circling_earn_less_than_arriving(shaping):
    if shaping == "trainer":
        from tiller.envs.navigate.recipes import FIELD

        shaping = {name: it for name, it in FIELD.items() if name.endswith(("_reward", "_penalty"))}

    def earned(v, w, **options):
        envs, rewards = stage(at=(2.5, 1.5), **shaping, **options), []
        while not (envs.state["terminated"] or envs.state["truncated"]):
            rewards.append(envs.drive([[v, w]])[1][0])
        return sum(rewards), envs.state["outcome"][0]

    arriving, parked, circling = earned(0.1, 0), earned(0, 0), earned(0.1, 0.1)
    assert [it[1] for it in (arriving, parked, circling)] == [
        Outcome.SUCCESS,
        Outcome.TIMEOUT,
        Outcome.TIMEOUT,
    ]
    assert arriving[0] > max(parked[0], circling[0]) + 3
    assert earned(0.1, 0, rate=5)[0] == pytest.approx(arriving[0], abs=0.02)


def test_smoothness_is_the_mean_turn_a_step_in_degrees():
    envs = stage(rate=5)
    drive(envs, 0, -0.05)
    metrics = envs.metrics(envs.state)
    assert metrics["mean_steps"] == 500 and metrics["smoothness_deg"] == pytest.approx(math.degrees(0.01))


def test_the_tour_gives_each_leg_its_own_hundred_seconds():
    envs = stage(world="tour", at=(0.5, 0.5), heading=0, goal=(4.5, 0.5))
    while envs.state["leg"] == 0:
        envs.drive([[0.1, 0]])
    assert (envs.state["goal_x"], envs.state["goal_y"]) == (4.5, 4.5)
    assert drive(envs, 0, 0)["time_s"] == pytest.approx(137, abs=0.06)


def test_drifting_obstacles_keep_their_speed_and_stay_in_the_pool():
    envs = world(40, world="pool-moving")
    shapes, before = envs.shapes[:, :12], envs.shapes[:, :12].copy()
    assert 0.045 < np.hypot(before["vx"], before["vy"]).max() <= 0.05
    envs.drive(np.zeros((40, 2)))
    assert np.median(np.abs(shapes["x"] - before["x"] - before["vx"])) < 1e-5
    for _ in range(150):
        envs.drive(np.zeros((40, 2)))
    assert (np.abs(shapes["x"] - 2.5) < 2.51).all() and (np.abs(shapes["y"] - 5) < 5.01).all()


def test_the_camera_shows_shape_height_and_side():
    def silhouette(kind, x=2.5, height=0.5):
        image = stage((kind, x, 1.595, 0.2, height), sensors="lidar+camera").photograph(0, 320, 240)
        return (image[..., 0] > 50) & (image[..., 1] == 0)

    # The cube's face is 0.8 m from a lens of 160 pixels, which is 0.12 m above the water.
    rows, columns = np.nonzero(silhouette(CUBE))
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (120, 199, 120 - 76, 120 + 23)
    assert silhouette(CUBE, height=0.25).sum() == silhouette(CUBE).sum() / 2
    assert silhouette(CONE).sum() / silhouette(CYLINDER).sum() == pytest.approx(0.45, abs=0.05)
    assert silhouette(SPHERE).sum() == pytest.approx(
        math.pi * (160 * math.tan(math.asin(0.2))) ** 2, rel=0.15
    )
    assert np.nonzero(silhouette(SPHERE, x=2.0))[1].max() < 160
