import cmath
import math
from itertools import pairwise

import numpy as np
import pytest

from tiller.benchmarks import reckless
from tiller.common.errors import UserError
from tiller.envs.evaluation import evaluate, trial_for
from tiller.envs.physics.drive import along_arc, drive_of, respond
from tiller.envs.vehicles import Lidar, Vehicle, load_vehicle
from tiller.hardware.guard import Guard
from tiller.policies import load_driver
from tiller.policies.guard.guarded import Guarded

# From 1 m/s it stops in 0.2 m of reaction and 0.25 m of braking.
CART = Vehicle(
    name="cart",
    drive="differential",
    footprint="rectangle",
    length_m=0.6,
    width_m=0.4,
    period_s=0.1,
    delay_s=0.1,
    max_speed_mps=1,
    max_reverse_mps=1,
    max_turn_radps=2,
    max_accel_mps2=2,
    lidar=Lidar(fov_deg=360, range_m=10, x_m=0.1, sectors=36, rays_per_sector=10, noise_m=0.01),
)
JACKAL = load_vehicle("jackal")


def with_lidar(vehicle, **changes):
    return vehicle.model_copy(update={"lidar": vehicle.lidar.model_copy(update=changes)})


def wall(*corners):
    return list(pairwise(corners))


ROOM = wall(-3 - 3j, 3 - 3j, 3 + 3j, -3 + 3j, -3 - 3j)


class Robot:
    """A vehicle among walls and discs, in fine steps. `actual` is how it really answers."""

    def __init__(self, vehicle, walls=(), actual=None, too_near=-math.inf, too_far=math.inf):
        self.vehicle, self.walls, self.discs, self.guard = vehicle, walls, [], Guard(vehicle)
        self.drive, self.special = drive_of(actual or vehicle), {"neginf": too_near, "posinf": too_far}
        self.place, self.facing, self.velocity = 0j, 1 + 0j, (0.0, 0.0, 0.0)
        self.angles, self.random = vehicle.lidar.ray_angles(), np.random.default_rng(0)
        self.in_flight = [(0.0, 0.0)] * round(self.drive.delay_s / 0.025)
        self.outline = np.array([np.linspace(a, b, 2000) for a, b in walls]).ravel()
        self.least_gap_m, self.sent = math.inf, []

    def scan(self):
        lidar = self.vehicle.lidar
        origin, rays = self.place + self.facing * lidar.x_m, self.facing * np.exp(1j * self.angles)
        ranges = np.full(len(rays), math.inf)
        with np.errstate(all="ignore"):
            for a, b in self.walls:
                a, b = (a - origin) / rays, (b - origin) / rays
                along = a.real + (b - a).real * a.imag / (a - b).imag
                ranges = np.where((a.imag * b.imag <= 0) & (along > 0), np.minimum(ranges, along), ranges)
            for centre, radius_m in self.discs:
                local = (centre - origin) / rays
                along = local.real - np.sqrt(radius_m**2 - local.imag**2)
                ranges = np.where(along > 0, np.minimum(ranges, along), ranges)
        ranges += self.random.normal(0, lidar.noise_m, len(rays))
        ranges[ranges > lidar.range_m], ranges[ranges < lidar.min_range_m] = math.inf, -math.inf
        return np.nan_to_num(ranges, **self.special)

    def go(self, command, periods=1, fault=lambda ranges, angles: ranges):
        for _ in range(periods):
            readings = {"ranges": fault(self.scan(), self.angles), "velocity": self.velocity[:2]}
            self.sent.append(self.guard.limit(command, angles=self.angles, **readings))
            for _ in range(round(self.vehicle.period_s / 0.025)):
                self.in_flight.append(self.sent[-1])
                mean, self.velocity = respond(self.drive, self.velocity, *self.in_flight.pop(0), 0.025)
                dx, dy, cos, sin = along_arc(self.drive, self.facing.real, self.facing.imag, mean, 0.025)
                self.place, self.facing = self.place + complex(dx, dy), complex(cos, sin)
            gaps_m = self.vehicle.gap_m((self.outline - self.place) / self.facing)
            self.least_gap_m = gaps_m.min(initial=self.least_gap_m)
        return self.sent[-1]


def among(command, *points, velocity=None, vehicle=CART):
    return Guard(vehicle, margin_m=0).limit_among(command, points, velocity or command)


def test_the_stopping_distance_counts_from_the_bumper():
    threshold_m = 0.3 + 0.45 + 0.03
    assert among((1, 0), threshold_m + 0.005) == (1, 0)
    v, w = among((1, 0), threshold_m - 0.005)
    assert (0.9 < v < 1, w) == (True, 0)


def test_a_vehicle_at_rest_may_set_off_where_a_fast_one_must_brake():
    assert among((1, 0), 0.6, velocity=(0, 0)) == (1, 0)
    assert among((1, 0), 0.6, velocity=(1, 0)) == (0, 0)


def test_it_brakes_for_what_it_can_no_longer_miss():
    assert among((1, 0), 0.4, vehicle=CART.model_copy(update={"delay_s": 1.0})) == (0, 0)


def test_a_rectangle_may_not_swing_its_corner_into_something():
    assert among((0, 2), 0.2 + 0.235j, velocity=(0, 0))[1] < 0.4
    assert among((0, -2), 0.2 + 0.235j, velocity=(0, 0)) == (0, -2)


def test_a_steered_car_turns_about_its_rear_axle():
    picar = load_vehicle("picar")
    v, w = 0.5, 0.5 / picar.turning_radius_m
    centre = complex(picar.pivot_m, picar.turning_radius_m)
    inside_front_corner = centre + (0.13 + 0.07j - centre) * cmath.rect(1, 0.3)
    assert among((v, w), inside_front_corner, vehicle=picar)[0] < v
    assert among((v, -w), inside_front_corner + 0.05j, vehicle=picar) == (v, -w)


def test_bad_input_is_refused():
    guard, angles = Guard(CART), CART.lidar.ray_angles()
    for command, ranges, message in (((math.nan, 0), 1.0, "command must be finite"), ((1, 0), 900, "metres")):
        with pytest.raises(UserError, match=message):
            guard.limit(command, ranges=np.full(360, ranges), angles=angles, velocity=(0, 0))


@pytest.mark.parametrize("too_near", [-math.inf, 0.0])
def test_it_slows_smoothly_to_a_wall_that_passes_inside_the_minimum_range(too_near):
    robot = Robot(with_lidar(JACKAL, min_range_m=0.4), ROOM, too_near=too_near)
    robot.go((2, 0), 45)
    assert 0 < robot.least_gap_m < 0.07
    assert robot.guard.reason.startswith("an obstacle is 0.0") and robot.guard.reason.endswith("m ahead")
    speeds = np.array(robot.sent)[:, 0]
    assert np.abs(np.diff(speeds)).max() < 0.85 and np.diff(speeds).max() < 0.1
    assert robot.go((-0.3, 0), 3) == (-0.3, 0) and robot.guard.reason is None


def test_a_turn_beside_a_wall_is_judged_from_the_present_speed():
    robot = Robot(JACKAL, wall(-1 + 0.4j, 9 + 0.4j))
    assert robot.go((2, 0), 8) == (2, 0)
    robot.go((2, 4), 15)
    assert robot.least_gap_m > 0


def test_it_backs_out_from_a_wall_that_leaves_no_room_to_turn():
    robot = Robot(JACKAL, wall(0.28 - 2j, 0.28 + 2j))
    robot.go((-0.3, 4), 25)
    assert robot.least_gap_m > 0 and robot.facing.real < 0.5


def test_it_creeps_a_quarter_of_its_length_into_space_that_it_has_never_seen():
    robot = Robot(JACKAL, ROOM)
    assert robot.go((-0.3, 0), 25) == (0, 0) and "not seen" in robot.guard.reason
    assert 0.09 < -robot.place.real <= JACKAL.length_m / 4 + 1e-3
    assert min(v for v, _ in robot.sent) >= -JACKAL.length_m / 4 - 1e-9
    robot.go((1, 0), 12)
    assert robot.go((-0.3, 0), 15) == (-0.3, 0)


def test_it_remembers_a_wall_that_is_now_behind():
    robot = Robot(with_lidar(CART, fov_deg=180), wall(0.8 - 2j, 0.8 + 2j))
    while robot.facing.real > -0.99:
        robot.go((0, 0.9))
    robot.go((-1, 0), 20)
    assert 0 < robot.least_gap_m < 0.12 and robot.guard.reason.endswith("behind")


def test_it_passes_a_gap_of_one_and_a_fifth_widths_at_speed():
    side = 0.6j * JACKAL.width_m
    robot = Robot(JACKAL, wall(2 + 4 * side, 2 + side, 3 + side) + wall(2 - 4 * side, 2 - side, 3 - side))
    robot.go((2, 0), 25)
    assert robot.least_gap_m > 0 and robot.place.real > 4.2


@pytest.mark.parametrize("silence", [math.nan, 0.0, math.inf])
def test_it_stops_while_the_lidar_is_blind(silence):
    robot = Robot(JACKAL, ROOM)
    robot.go((0.5, 0), 5)
    assert robot.go((0.5, 0), 15, lambda ranges, angles: np.where(abs(angles) < 0.5, silence, ranges)) == (
        0,
        0,
    )
    assert "blind" in robot.guard.reason
    assert robot.go((0.5, 0)) == (0.5, 0) and robot.guard.reason is None


@pytest.mark.parametrize("too_far", [math.inf, 0.0])
@pytest.mark.parametrize("velocity", [1.6j, 0.3j, 0.8 + 0.3j])
def test_a_walker_on_open_ground_leaves_no_ghost(velocity, too_far):
    robot = Robot(JACKAL, too_far=too_far)
    for step in range(40):
        robot.discs = [(0.7 + velocity * 0.1 * max(step - 5, 0), 0.25), (3j, 0.3)]
        robot.go((0, 0))
        assert robot.guard.reason is None
    robot.go((2, 0), 10)
    assert robot.sent[-10:] == [(2, 0)] * 10


@pytest.mark.parametrize(("start", "slowed"), [(3 - 1.35j, False), (3 - 2.25j, True)])
def test_it_slows_for_where_a_walker_will_be_and_not_where_they_are(start, slowed):
    robot = Robot(JACKAL)
    for step in range(22):
        robot.discs = [(start + 0.13j * step, 0.25)]
        robot.go((2, 0))
    assert (min(robot.sent) < (2, 0)) == slowed


def test_among_people_someone_who_stood_and_is_gone_leaves_no_ghost():
    robot = Robot(JACKAL)
    for step in range(35):
        robot.discs = [(0.7, 0.25)] * (step < 20) + [(2j - 0.1 * step, 0.25)]
        robot.go((2 * (step >= 20), 0))
    assert robot.sent[20:] == [(2, 0)] * 15


@pytest.mark.parametrize("accel_mps2", [0.0, 2.0])
@pytest.mark.parametrize("wall_m", [1.5, 1.53, 1.56])
def test_a_file_that_leaves_out_the_brakes_is_not_taken_to_stop_dead(accel_mps2, wall_m):
    rover = CART.model_copy(update={"max_accel_mps2": 0.0, "delay_s": 0.0})
    actual = rover.model_copy(update={"max_accel_mps2": accel_mps2})
    robot = Robot(rover, wall(wall_m - 2j, wall_m + 2j), actual)
    robot.go((1, 0), 30)
    assert 0.005 < robot.least_gap_m < 0.06


def test_it_learns_a_delay_that_the_file_leaves_out():
    robot = Robot(JACKAL, ROOM, actual=JACKAL.model_copy(update={"delay_s": 0.45}))
    robot.go((2, 0), 45)
    assert 0 < robot.least_gap_m < 0.15


def test_a_loop_that_outruns_its_lidar_gives_the_scan_s_age():
    guard, angles, place_m, speed_mps = Guard(CART, period=0.025), CART.lidar.ray_angles(), 0.0, 0.0
    places_m, sent = [0.0] * 8, [0.0] * 4
    for tick in range(140):
        age = 4 + tick % 4
        ranges = np.where(np.cos(angles) > 0.3, (1.9 - places_m[-1 - age]) / np.cos(angles), math.inf)
        readings = {"ranges": ranges, "angles": angles, "velocity": (speed_mps, 0)}
        sent.append(guard.limit((1, 0), **readings, elapsed_s=0.025, age_s=0.025 * age)[0])
        change = min(max(sent[-5] - speed_mps, -0.05), 0.05)
        place_m, speed_mps = place_m + 0.025 * (speed_mps + change / 2), speed_mps + change
        places_m.append(place_m)
    assert 0.005 < 1.7 - place_m < 0.05


@pytest.mark.parametrize("seed", range(4, 4 + len(reckless.KINDS)))
def test_a_reckless_driver_touches_nothing(seed):
    _, guarded = reckless.drive_vehicle(seed, reckless.Args(), episodes=6)
    _, unguarded = reckless.drive_vehicle(seed, reckless.Args(guard=False), episodes=6)
    assert unguarded["contacts"] >= 3 and guarded["contacts"] == 0 and guarded["lengths"] >= 6


def test_a_guarded_batch_keeps_a_random_driver_from_harm():
    policy = load_driver("random", "navigate", JACKAL)
    rates = [evaluate(trial_for(it, obstacles=30), 6, batch=4).metrics for it in (policy, Guarded(policy))]
    assert rates[0]["collision_rate"].mean() > 0.5 and not rates[1]["collision_rate"].any()


def test_a_round_robot_may_spin_however_near_the_wall_is():
    robot = Robot(load_vehicle("turtlebot3"), wall(-2 - 0.135j, 2 - 0.135j))
    robot.go((0, 2.84), periods=10)
    assert robot.sent == [(0, 2.84)] * 10


def test_a_far_sighting_that_slipping_wheels_misplace_is_no_obstacle():
    robot = Robot(JACKAL)
    robot.discs = [(8 + 0.1j, 0.15)]
    robot.go((0, 0), periods=2)
    for _ in range(40):  # it slides 0.8 m to the right as it drives, and its odometry does not know
        robot.go((1, 0))
        robot.place -= 0.02j
    robot.go((1, 0), periods=60)
    assert robot.place.real > 9


@pytest.mark.parametrize("silence", [math.inf, 0.0])
def test_a_return_that_is_never_seen_again_is_forgotten(silence):
    robot = Robot(CART, wall(-9 + 1j, 9 + 1j), too_far=silence)
    ahead = np.abs(robot.angles).argmin()
    robot.go((0, 0), fault=lambda ranges, _: np.where(np.arange(360) == ahead, 0.6, ranges))
    robot.go((0.5, 0), 40)
    assert robot.place.real > 1.6


def test_small_things_that_all_turn_to_inf_are_blindness_where_nobody_has_moved():
    robot = Robot(JACKAL)
    robot.discs = [(1.2, 0.4), (2j, 0.3)]
    robot.go((0, 0), 10)
    assert robot.go((2, 0), 20, lambda ranges, angles: np.where(abs(angles) < 1, math.inf, ranges)) == (0, 0)
    assert "blind" in robot.guard.reason and robot.place == 0


def test_a_boat_that_has_waited_beside_a_post_goes_on_past_it():
    boat = with_lidar(load_vehicle("usv"), noise_m=0.015, rays_per_sector=18)
    robot = Robot(boat.model_copy(update={"period_s": 0.1}))
    robot.discs = [(0.05 + 0.3j, 0.1)]  # 7 cm off, which is inside the margin
    robot.go((0, 0), 300)
    robot.go((0.1, 0), 100)
    assert robot.place.real > 0.5 and robot.place.imag < 0.005


@pytest.mark.parametrize("seed", [112, 332])
def test_a_wall_that_is_partly_too_near_to_measure_is_no_walker(seed):
    assert reckless.drive_vehicle(seed, reckless.Args())[1]["contacts"] == 0


def test_still_things_that_seem_to_move_are_not_forgotten_as_people_are():
    assert reckless.drive_vehicle(136, reckless.Args())[1]["contacts"] == 0
