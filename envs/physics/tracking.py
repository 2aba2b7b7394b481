"""The adaptive controller that turns (v, w) into thruster duties. The firmware runs the same law.

After Slotine and Li: on each of surge, sway and yaw, force = mass x reference acceleration + drag x
reference speed + bias - feedback x error, and the three coefficients follow the error's gradient.
It starts from the nominal hull, and never learns the values that the simulator drew. A hull that cannot
push sideways is left to slide. In the simulator this law also stands in for an autopilot's.
"""

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Record
from tiller.envs.physics.vessel import AXES, SURGE, SWAY, YAW, coefficients, hull_of, thrust_layout
from tiller.envs.vehicles import MAX_THRUSTERS, Vehicle

MASS, DRAG, BIAS = range(3)
MAX_BIAS_SHARE = 0.2  # of full thrust: uneven thrusters twist the hull far harder than its drag does
MIN_SWAY_SHARE = 0.1  # of one thruster's force. A layout that gives less sideways leaves sway alone
UNLIMITED = 1e30
GAINS = np.dtype(
    [
        ("thrusters", np.int64),
        ("layout", float, (AXES, MAX_THRUSTERS)),  # force on each axis, from each thruster at full ahead
        ("allocation", float, (MAX_THRUSTERS, AXES)),  # its pseudo-inverse, on the axes that it can drive
        ("astern_share", float),
        ("reference_lag_s", float),
        *((name, float, (AXES,)) for name in ("max_acceleration", "feedback")),
        *((name, float, (AXES, 3)) for name in ("nominal", "lowest", "highest", "adaptation")),
    ]
)
# All zeros is a controller at rest.
TRACKER = np.dtype(
    [
        ("reference", float, (AXES,)),
        ("learned", float, (AXES, 3)),  # each coefficient, less its nominal value
        ("duty", float, (MAX_THRUSTERS,)),
        ("saturated", np.bool_),
    ],
    align=True,
)


def _allocation(vehicle: Vehicle, layout: Array) -> Array:
    allocation = np.linalg.pinv(layout)
    sway_n = MIN_SWAY_SHARE * np.abs(layout[:YAW]).max()
    if np.linalg.matrix_rank(layout) == AXES and np.abs(allocation[:, SWAY]).max() * sway_n <= 1:
        return allocation
    if np.linalg.matrix_rank(layout[[SURGE, YAW]]) < 2:
        raise UserError(f"the thrusters of {vehicle.name} cannot both push it ahead and turn it")
    return np.insert(np.linalg.pinv(layout[[SURGE, YAW]]), SWAY, 0, axis=1)


def tracking_gains(vehicle: Vehicle) -> Array:
    """An array of one GAINS record."""
    hull, layout = hull_of(vehicle), thrust_layout(vehicle)
    mass, linear, quadratic = coefficients(hull)
    speed = np.array([vehicle.max_speed_mps, vehicle.max_speed_mps, vehicle.max_turn_radps])
    drag = linear + 0.75 * quadratic * speed  # at cruising speed
    bias = MAX_BIAS_SHARE * np.abs(layout).sum(axis=1)
    gains, count = np.zeros(1, GAINS), hull.thruster_count
    gains["layout"][0, :, :count], gains["allocation"][0, :count] = layout, _allocation(vehicle, layout)
    gains["thrusters"], gains["astern_share"] = count, hull.astern_share
    gains["reference_lag_s"] = hull.reference_lag_s
    limits = vehicle.max_accel_mps2, 0.0, vehicle.max_turn_accel_radps2
    gains["max_acceleration"] = [limit or UNLIMITED for limit in limits]
    gains["feedback"] = hull.feedback_per_s * mass
    gains["nominal"] = np.stack([mass, drag, 0 * mass], axis=1)
    gains["lowest"] = np.stack([0.5 * mass, 0.25 * drag, -bias], axis=1)
    gains["highest"] = np.stack([1.5 * mass, 3 * drag, bias], axis=1)
    # Each rate is over its regressor's typical square. Lag looks like mass, so mass learns slowly.
    typical = np.stack([speed / hull.reference_lag_s, speed, np.ones(AXES)], axis=1)
    gains["adaptation"] = hull.adaptation_per_s2 * mass[:, None] * [0.1, 0.3, 1.0] / typical**2
    return gains


def track(
    tracker: Record, gains: Record, v: float, w: float, estimate: tuple[float, float, float], step_s: float
) -> None:
    """One control step: from the command and the estimated surge, sway and yaw rate, set `tracker.duty`."""
    wanted = (v, 0.0, w)
    # A long hull that slides is twisted further round, by the Munk moment.
    munk_nm = (gains.nominal[SURGE, MASS] - gains.nominal[SWAY, MASS]) * estimate[SURGE] * estimate[SWAY]
    for thruster in range(gains.thrusters):
        tracker.duty[thruster] = 0.0
    for axis in range(AXES):
        acceleration = (wanted[axis] - tracker.reference[axis]) / max(gains.reference_lag_s, step_s)
        acceleration = min(max(acceleration, -gains.max_acceleration[axis]), gains.max_acceleration[axis])
        error = estimate[axis] - tracker.reference[axis]
        regressors = (acceleration, tracker.reference[axis], 1.0)
        force = -gains.feedback[axis] * error - (munk_nm if axis == YAW else 0.0)
        for term in range(3):
            nominal = gains.nominal[axis, term]
            value = nominal + tracker.learned[axis, term]
            force += value * regressors[term]
            if not tracker.saturated:
                value -= gains.adaptation[axis, term] * regressors[term] * error * step_s
                value = min(max(value, gains.lowest[axis, term]), gains.highest[axis, term])
                tracker.learned[axis, term] = value - nominal
        tracker.reference[axis] += acceleration * step_s
        for thruster in range(gains.thrusters):
            tracker.duty[thruster] += gains.allocation[thruster, axis] * force
    # Scaling all duties together keeps the direction of the force.
    peak = 1.0
    for thruster in range(gains.thrusters):
        if tracker.duty[thruster] < 0:
            tracker.duty[thruster] /= gains.astern_share
        peak = max(peak, abs(tracker.duty[thruster]))
    tracker.saturated = peak > 1.0
    if tracker.saturated:
        for thruster in range(gains.thrusters):
            tracker.duty[thruster] /= peak
