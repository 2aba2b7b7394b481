"""The boat's speed, heading and position, from its thrusters, a gyro, the lidar and one UWB tag.

Vectors are complex numbers, x + iy. The accelerometers are of no use here: at a tenth of a metre a
second, one degree of tilt outweighs anything that the boat does.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.physics.vessel import damped, thrust_layout, thrust_share
from tiller.envs.vehicles import Vehicle
from tiller.hardware.estimation.scan_matching import Outline, match, outline_of

MATCH_EVERY_S = 0.35
# Deviations, as shares of the top speed where they have no unit. Walks are over one second.
DRIFT, DRIFT_WALK = 0.3, 0.1
BIAS_RADPS, BIAS_WALK_RADPS = 0.05, 1e-4
SCAN_TIMING_RAD = 0.005  # a turn measured between two scans is off by this, from their latency
RESTING_RADPS = 0.03
CURRENT, CURRENT_WALK = 0.2, 0.02
TURN_WALK, PLACE_WALK_M = 0.02, 0.005
UWB_SPEED = 0.2
KNOWN_HEADING_RAD = 0.35
OUTLIER_DEVIATIONS = 4.0
LOST_AFTER_FIXES = 6
PLACE, FACTOR = 0, 1  # in the Estimator's state, where the current comes last


class Sighting(NamedTuple):
    """A scan, and the odometry's time and pose when it came."""

    outline: Outline
    time_s: float
    place: complex
    angle: float


class Odometry:
    """Dead reckoning in a frame of its own, which lies at an unknown angle to the world's.

    The nominal hull, under the thrust that the board reports, gives the speed through the water.
    Matching scans gives the rest, which is the current and the model's error, and the gyro's bias.
    """

    def __init__(self, vehicle: Vehicle) -> None:
        if not vehicle.hull:
            raise UserError(f"the vehicle {vehicle.name} has no [hull]")
        self._hull, self._top_mps = vehicle.hull, vehicle.max_speed_mps
        self._layout = thrust_layout(vehicle)
        self.time_s, self.place, self.angle, self.yaw_rate = 0.0, 0j, 0.0, 0.0
        self.bias, self._bias_variance = 0.0, BIAS_RADPS**2
        self.drift_covariance = np.eye(2) * (DRIFT * self._top_mps) ** 2
        self._drift = self._through_water = 0j
        self._force = np.zeros(3)
        self._reference: Sighting | None = None

    @property
    def velocity(self) -> complex:
        """Over the ground, in the odometry's frame."""
        return self._through_water + self._drift

    def advance(self, gyro_radps: float, duties: Array, step_s: float) -> None:
        hull = self._hull
        force = self._layout @ thrust_share(duties, hull.astern_share)
        self._force += (force - self._force) * -math.expm1(-step_s / hull.thruster_lag_s)
        facing = cmath.rect(1, self.angle)
        body = self._through_water / facing
        surge, sway = (
            damped(speed, force, axis.mass_kg, axis.drag_ns_per_m, axis.drag_ns2_per_m2, step_s)
            for axis, speed, force in zip(
                (hull.surge, hull.sway), (body.real, body.imag), self._force, strict=False
            )
        )
        self._through_water = complex(surge, sway) * facing
        self.yaw_rate = gyro_radps - self.bias
        self.time_s += step_s
        self.angle += self.yaw_rate * step_s
        self.place += self.velocity * step_s

    def see(self, points: Array) -> None:
        """Take a scan, as points in the boat's frame."""
        if self._reference and self.time_s - self._reference.time_s < MATCH_EVERY_S:
            return
        outline = outline_of(points)
        if self._reference:
            self._correct(outline, *self._reference)
        self._reference = Sighting(outline, self.time_s, self.place, self.angle)

    def _correct(self, new: Outline, old: Outline, then_s: float, place: complex, angle: float) -> None:
        span_s, facing = self.time_s - then_s, cmath.rect(1, angle)
        self._bias_variance += BIAS_WALK_RADPS**2 * span_s
        if self.drift_covariance.trace() < 2 * (DRIFT * self._top_mps) ** 2:
            self.drift_covariance += np.eye(2) * (DRIFT_WALK * self._top_mps) ** 2 * span_s
        guess = np.zeros((3, 3))
        guess[:2, :2] = self.drift_covariance * span_s**2
        guess[2, 2] = self._bias_variance * span_s**2 + SCAN_TIMING_RAD**2
        old = Outline(old.points * facing, old.normals * facing)
        if found := match(old, new, self.place - place, self.angle, guess):
            self._drift += complex(*found.correction[:2]) / span_s
            self.drift_covariance = found.covariance[:2, :2] / span_s**2
            deviation = math.sqrt(found.covariance[2, 2] + SCAN_TIMING_RAD**2) / span_s
            self._weigh_bias(-found.correction[2] / span_s, deviation)
            return
        self._drift *= 1 - min(DRIFT_WALK * span_s, 1)  # out of sight of anything, it is no longer known
        rate = (self.angle - angle) / span_s
        if np.abs(self._force).max() < 1e-6 and abs(rate) < 3 * BIAS_RADPS:  # adrift, it hardly turns
            self._weigh_bias(rate, RESTING_RADPS)

    def _weigh_bias(self, error_radps: float, deviation_radps: float) -> None:
        gain = self._bias_variance / (self._bias_variance + deviation_radps**2)
        self.bias += gain * error_radps
        self._bias_variance *= 1 - gain


class Estimator:
    """Fits the odometry to UWB fixes with a Kalman filter on three complex numbers.

    They are the position, the factor that turns and scales the odometry's frame into the world's, and a
    current that the odometry has missed. The model is linear in them, so any starting heading converges.
    """

    def __init__(self, vehicle: Vehicle, tag: complex, noise_m: float, speed_mps: float) -> None:
        self.odometry = Odometry(vehicle)
        self.missed_fixes = 0  # in a row, each too far from the estimate to believe
        self._tag, self._fix_variance, self._speed_mps = tag, 2 * noise_m**2, speed_mps
        self._walk = np.diag([PLACE_WALK_M, TURN_WALK, CURRENT_WALK * speed_mps]) ** 2
        self._state, self._covariance = np.zeros(3, complex), np.zeros((3, 3), complex)
        self._fitted_s, self._fitted_place = 0.0, 0j  # the odometry's, at the last fix
        self._placed = False

    def forget_heading(self) -> None:
        """For a boat that may have been picked up and put down."""
        self._state = np.array([self.position, 0, 0])
        deviations = [math.sqrt(self._fix_variance), 1.0, CURRENT * self._speed_mps]
        self._covariance = np.diag(np.square(deviations)).astype(complex)
        self._fitted_s, self._fitted_place = self.odometry.time_s, self.odometry.place

    def fix(self, place: complex) -> None:
        if not self._placed or self.missed_fixes >= LOST_AFTER_FIXES:
            self.forget_heading()
            self._state[PLACE], self._placed, self.missed_fixes = place, True, 0
            return
        motion, span_s = np.eye(3, dtype=complex), self.odometry.time_s - self._fitted_s
        motion[PLACE] = self._motion_since_fix()
        self._state = motion @ self._state
        self._covariance = motion @ self._covariance @ motion.conj().T + self._walk * span_s
        self._fitted_s, self._fitted_place = self.odometry.time_s, self.odometry.place

        sees = np.array([1, self._tag * cmath.rect(1, self.odometry.angle), 0])
        surprise, spread = place - sees @ self._state, self._covariance @ sees.conj()
        variance = (sees @ spread).real + self._fix_variance
        if abs(surprise) ** 2 > OUTLIER_DEVIATIONS**2 * variance:
            self.missed_fixes += 1
            return
        self.missed_fixes = 0
        self._state += spread * surprise / variance
        self._covariance -= np.outer(spread, spread.conj()) / variance

    @property
    def position(self) -> complex:
        return complex(self._motion_since_fix() @ self._state)

    @property
    def heading(self) -> float:
        return math.remainder(self.odometry.angle + cmath.phase(self._state[FACTOR]), math.tau)

    @property
    def knows_heading(self) -> bool:
        return bool(
            self._covariance[FACTOR, FACTOR].real < (KNOWN_HEADING_RAD * abs(self._state[FACTOR])) ** 2
        )

    @property
    def speeds(self) -> tuple[float, float, float]:
        """Surge, sway and yaw rate over the ground. UWB fills in wherever the lidar leaves them in doubt."""
        odometry, (_, factor, current) = self.odometry, self._state
        velocity = odometry.velocity
        if self.knows_heading:
            gap = (factor * velocity + current) * abs(factor) / factor - velocity
            doubt = odometry.drift_covariance
            trusted = np.linalg.solve(
                doubt + np.eye(2) * (UWB_SPEED * self._speed_mps) ** 2, (gap.real, gap.imag)
            )
            velocity += complex(*doubt @ trusted)
        body = velocity * cmath.rect(1, -odometry.angle)
        return body.real, body.imag, odometry.yaw_rate

    def _motion_since_fix(self) -> Array:
        return np.array([1, self.odometry.place - self._fitted_place, self.odometry.time_s - self._fitted_s])
