"""The adaptive controller that turns (v, w) into thruster duties. The firmware runs the same law.

After Slotine and Li: on each of surge, sway and yaw, force = mass x reference acceleration + drag x
reference speed + bias - feedback x error, and the three coefficients follow the error's gradient.
It starts from the nominal hull, and never learns the values that the simulator drew.
"""

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Record
from tiller.envs.vehicles import THRUSTERS, Vehicle

AXES = 3
MASS, DRAG, BIAS = range(3)
MAX_BIAS_SHARE = 0.2  # of full thrust: uneven thrusters twist the hull far harder than its drag does
GAINS = np.dtype(
    [
        ("layout", float, (AXES, THRUSTERS)),  # force on each axis, for a unit of each duty
        ("allocation", float, (THRUSTERS, AXES)),  # its pseudo-inverse
        ("reference_lag_s", float),
        ("feedback", float, (AXES,)),
        *((name, float, (AXES, 3)) for name in ("nominal", "lowest", "highest", "adaptation")),
    ]
)
# All zeros is a controller at rest.
TRACKER = np.dtype(
    [
        ("reference", float, (AXES,)),
        ("learned", float, (AXES, 3)),  # each coefficient, less its nominal value
        ("duty", float, (THRUSTERS,)),
        ("saturated", np.bool_),
    ],
    align=True,
)


def tracking_gains(vehicle: Vehicle) -> Array:
    """An array of one GAINS record."""
    hull = vehicle.hull
    if not hull:
        raise UserError(f"water physics needs a [hull], and the vehicle {vehicle.name} has none")
    x, y, yaw_deg = np.array([(it.x_m, it.y_m, it.yaw_deg) for it in hull.thrusters]).T
    cos, sin = np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))
    layout = hull.max_thrust_n * np.array([cos, sin, x * sin - y * cos])
    if np.linalg.matrix_rank(layout) < AXES:
        raise UserError(f"the thrusters of {vehicle.name} cannot push it ahead, sideways and round")
    axes = [(it.mass_kg, it.drag_ns_per_m, it.drag_ns2_per_m2) for it in (hull.surge, hull.sway, hull.yaw)]
    mass, linear, quadratic = np.array(axes).T
    speed = np.array([vehicle.max_speed_mps, vehicle.max_speed_mps, vehicle.max_turn_radps])
    drag = linear + 0.75 * quadratic * speed  # at cruising speed
    bias = MAX_BIAS_SHARE * np.abs(layout).sum(axis=1)
    gains = np.zeros(1, GAINS)
    gains["layout"], gains["allocation"] = layout, np.linalg.pinv(layout)
    gains["reference_lag_s"] = hull.reference_lag_s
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
    for thruster in range(THRUSTERS):
        tracker.duty[thruster] = 0.0
    for axis in range(AXES):
        acceleration = (wanted[axis] - tracker.reference[axis]) / max(gains.reference_lag_s, step_s)
        error = estimate[axis] - tracker.reference[axis]
        regressors = (acceleration, tracker.reference[axis], 1.0)
        force = -gains.feedback[axis] * error
        for term in range(3):
            nominal = gains.nominal[axis, term]
            value = nominal + tracker.learned[axis, term]
            force += value * regressors[term]
            if not tracker.saturated:
                value -= gains.adaptation[axis, term] * regressors[term] * error * step_s
                value = min(max(value, gains.lowest[axis, term]), gains.highest[axis, term])
                tracker.learned[axis, term] = value - nominal
        tracker.reference[axis] += acceleration * step_s
        for thruster in range(THRUSTERS):
            tracker.duty[thruster] += gains.allocation[thruster, axis] * force
    # Scaling all duties together keeps the direction of the force.
    peak = 1.0
    for thruster in range(THRUSTERS):
        peak = max(peak, abs(tracker.duty[thruster]))
    tracker.saturated = peak > 1.0
    if tracker.saturated:
        for thruster in range(THRUSTERS):
            tracker.duty[thruster] /= peak
