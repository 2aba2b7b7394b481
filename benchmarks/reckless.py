"""Test the guard's promise: a reckless driver, random vehicles and failing lidars, among still things.

python benchmarks/reckless.py --episodes 10000
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from tiller.common.errors import reported
from tiller.common.flags import Fraction, parse
from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array
from tiller.envs.core.episode import Outcome
from tiller.envs.core.simulator import Purpose
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.vehicles import Lidar, Vehicle, load_vehicle
from tiller.policies.guard.guard import Guard

KINDS = ("round", "rectangular", "steered", "in water")
EPISODES_EACH = 10  # of a vehicle
DECISIONS = 70
WORLDS: tuple[dict[str, Any], ...] = (
    {"world": "field", "obstacles": 24},
    {"world": "scene2", "obstacles": 12},
    {"world": "plain"},
)
FAULTY_SHARE = 0.3  # of episodes lose an arc of the lidar
SILENCES = (math.nan, 0.0, math.inf)


@dataclass(frozen=True)
class Args:
    episodes: Annotated[int, Field(ge=1)] = 400
    """Ten for each vehicle that is drawn."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The first vehicle's."""
    guard: bool = True
    """Turn it off to see how reckless the driver is."""
    spread: Fraction = 0.0
    """How far each vehicle strays from its file, as in training. The promise is for 0."""


def random_vehicle(kind: str, random: np.random.Generator) -> Vehicle:
    def maybe(low: float, high: float) -> float:
        return float(random.uniform(low, high) * (random.random() < 0.6))

    body: dict[str, Any]
    if kind == "in water":
        body = load_vehicle("usv").model_dump() | {"period_s": random.choice([0.2, 0.5, 1.0]), "camera": None}
        body["max_reverse_mps"] = maybe(0.3, 1) * body["max_speed_mps"]
    else:
        width_m = math.exp(random.uniform(math.log(0.15), math.log(0.8)))
        length_m = (
            width_m if kind == "round" else width_m * random.uniform(1.4 if kind == "steered" else 0.8, 2)
        )
        speed_mps, turn_radps = min(length_m * random.uniform(1, 5), 3), random.uniform(1, 4)
        body = {
            "name": kind,
            "drive": "steered" if kind == "steered" else "differential",
            "footprint": "circle" if kind == "round" else "rectangle",
            "length_m": length_m,
            "width_m": width_m,
            "period_s": random.choice([0.05, 0.1, 0.1, 0.2]),
            "max_speed_mps": speed_mps,
            "max_turn_radps": turn_radps,
            "max_reverse_mps": maybe(0.2, 1) * speed_mps,
            "max_accel_mps2": maybe(1, 4) * speed_mps,
            "max_turn_accel_radps2": maybe(1, 6) * turn_radps,
            "delay_s": maybe(0, 0.45),
            "lag_s": maybe(0, 0.3),
        }
        if kind == "steered":
            body |= {"wheelbase_m": 0.6 * length_m, "steering_lock_deg": random.uniform(20, 35)}
        else:
            body |= {"wheel_track_m": maybe(0.7, 1) * width_m, "axle_x_m": maybe(-0.3, 0.3) * length_m}
            body["slip_s"] = maybe(0, 0.15) * (kind == "rectangular")
    fov_deg = int(random.choice([180, 240, 270, 360, 360]))
    body["lidar"] = Lidar(
        fov_deg=fov_deg,
        range_m=random.uniform(12, 40) * body["width_m"],
        min_range_m=random.uniform(0.02, 0.25),
        sectors=fov_deg // 10,
        rays_per_sector=int(random.choice([10, 20])),
        x_m=maybe(-0.2, 0.4) * body["length_m"],
        noise_m=random.uniform(0.003, 0.02),
        dropout=maybe(0, 0.4) * (random.random() < 0.5),
    )
    return Vehicle.model_validate(body)


class RecklessDriver:
    """Charges the nearest thing, swerves, spins and reverses, each for a few decisions."""

    def __init__(self, vehicle: Vehicle, random: np.random.Generator) -> None:
        self._vehicle, self._random, self._left = vehicle, random, 0

    def act(self, ranges: Array, angles: Array) -> tuple[float, float]:
        vehicle, random = self._vehicle, self._random
        if not self._left:
            self._left, self._charging = int(random.choice([1, 3, 8, 20])), random.random() < 0.5
            ahead, astern = vehicle.max_speed_mps, -vehicle.max_reverse_mps
            self._v = float(random.choice([ahead, ahead, ahead, 0.3 * ahead, astern]))
            self._w = float(random.choice([-1, -0.3, 0, 0.3, 1])) * vehicle.max_turn_radps
        self._left -= 1
        if self._charging:
            bearing = float(angles[np.where(ranges > 0, ranges, math.inf).argmin()])
            self._w = min(max(2 * bearing, -1), 1) * vehicle.max_turn_radps
        return self._v, self._w


class FaultyLidar:
    """Has its own ways to report too near and too far. An arc may fall silent, for a while or for good."""

    def __init__(self, angles: Array, random: np.random.Generator) -> None:
        self._too_near, self._too_far = random.choice([-math.inf, 0.0]), random.choice([math.inf, 0.0])
        self._silence, self._from = random.choice(SILENCES), random.integers(3, DECISIONS)
        self._until = self._from + random.choice([3, DECISIONS]) * (random.random() < FAULTY_SHARE)
        middle, width = random.normal(0, 0.7), math.radians(random.choice([10, 20, 40, 60, 120, 180, 360]))
        self._arc = np.abs(wrapped(angles - middle)) <= width / 2

    def report(self, ranges: Array, decision: int) -> Array:
        ranges = np.nan_to_num(
            ranges, nan=math.nan, posinf=float(self._too_far), neginf=float(self._too_near)
        )
        return np.where(self._arc & (self._from <= decision < self._until), self._silence, ranges)


def drive_vehicle(seed: int, args: Args, episodes: int = EPISODES_EACH) -> tuple[str, Counter[str]]:
    """The kind of the vehicle that this seed draws, and its totals."""
    kind, random = KINDS[seed % len(KINDS)], np.random.default_rng(seed)
    vehicle = random_vehicle(kind, random)
    options = NavigateOptions(
        **WORLDS[seed // len(KINDS) % len(WORLDS)],
        physics="full" if kind == "in water" else "fast",
        sensors="lidar",
        raw_readings=True,
        rate=1 / vehicle.period_s,
        goal_radius=1e-3,
        spread=args.spread,
    )
    simulator = NavigateSimulator(episodes, options, vehicle)
    simulator.purpose, simulator.episode_limit = Purpose.TEST, episodes
    readings, _ = simulator.reset(seed=seed)
    angles = simulator.angles
    crews = {
        row: (RecklessDriver(vehicle, it), FaultyLidar(angles, it), Guard(vehicle))
        for row, it in enumerate(random.spawn(episodes))
    }
    totals: Counter[str] = Counter(episodes=episodes)
    for decision in range(DECISIONS):
        commands = np.zeros((episodes, 2))
        for row, (driver, lidar, guard) in crews.items():
            ranges = lidar.report(readings["ranges"][row], decision)
            wanted = commands[row] = driver.act(readings["ranges"][row], angles)
            if args.guard:
                velocity = readings["velocity"][row]
                commands[row] = guard.limit(wanted, ranges=ranges, angles=angles, velocity=velocity)
            totals.update(decisions=1, held=guard.reason is not None)
        readings, _, terminated, truncated, _ = simulator.drive(commands)
        ended = terminated | truncated | (decision == DECISIONS - 1)
        for row in [row for row in crews if ended[row]]:
            del crews[row]
            totals["lengths"] += round(simulator.state["distance_m"][row] / vehicle.length_m)
            if simulator.state["outcome"][row] == Outcome.COLLISION:
                totals["contacts"] += 1
                if args.guard:
                    print(f"contact: seed {seed}, {kind}, episode {row}, decision {decision}", flush=True)
    return kind, totals


def main(args: Args) -> None:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for number, first in enumerate(range(0, args.episodes, EPISODES_EACH)):
        kind, counts = drive_vehicle(args.seed + number, args, min(EPISODES_EACH, args.episodes - first))
        for name in (kind, "all"):
            totals[name].update(counts)
    print(f"{'vehicles':12} {'episodes':>8} {'contacts':>8} {'held back':>9} {'lengths driven':>14}")
    for name in (*KINDS, "all"):
        if it := totals.get(name):
            held, lengths = it["held"] / it["decisions"], it["lengths"] / it["episodes"]
            print(f"{name:12} {it['episodes']:8} {it['contacts']:8} {held:9.0%} {lengths:14.1f}")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
