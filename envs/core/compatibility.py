"""Whether a policy fits a vehicle. Evaluation and deployment both ask here.

The observation is always built for the trained vehicle, and the physics from the actual one.
"""

import math
from operator import attrgetter

from tiller.common.errors import UserError
from tiller.envs.interface import Interface
from tiller.envs.physics.drive import drive_of
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle

SIZES = ("length_m", "width_m")
SIZE_TOLERANCE = 0.2  # a policy judges gaps by its own footprint, and two people never measure one alike
USUAL_SPREAD = 0.15
UNNOTICED_S = 0.1
SLOWEST_START_S = 0.8  # more to reach top speed than twice the trained vehicle takes
SENSORS = ("lidar", "camera", "rangers")


def check_compatible(interface: Interface, vehicle: Vehicle) -> list[str]:
    """Refuse a vehicle that the policy's inputs or outputs do not scale to.

    Returns a sentence for each figure outside the range that it trained on. Such a vehicle can be
    evaluated, to learn what the difference costs, and must not be driven.
    """
    trained, options = interface.vehicle, TASKS[interface.task].options
    if trained.steered != vehicle.steered:
        raise UserError(f"the policy is for a vehicle whose drive is {trained.drive}, not {vehicle.drive}")
    for name in options.vehicle_scales:
        sensor = name.split(".")[0]
        if sensor in SENSORS and not getattr(vehicle, sensor):
            raise UserError(f"the policy needs [{sensor}], and the vehicle {vehicle.name} has none")
        ours, theirs = (attrgetter(name)(it) for it in (trained, vehicle))
        if not math.isclose(ours, theirs, rel_tol=SIZE_TOLERANCE if name in SIZES else 1e-6):
            raise UserError(f"the policy is for a vehicle whose {name} is {ours:g}, not {theirs:g}")
    if vehicle.max_reverse_mps < trained.max_reverse_mps:
        raise UserError(
            f"the policy reverses at {trained.max_reverse_mps:g} m/s, over the vehicle's max_reverse_mps"
        )
    actual, beyond = drive_of(vehicle), []
    for name, (low, high) in _trained_ranges(interface).items():
        if not low - 1e-9 <= (value := getattr(actual, name)) <= high + 1e-9:
            beyond.append(f"{name} is {value:.3g}, and the policy trained on {low:.3g} to {high:.3g}")
    return beyond


def _trained_ranges(interface: Interface) -> dict[str, tuple[float, float]]:
    """The range of each figure of the drive: what training drew, or else a little round the vehicle's own."""
    vehicle, drive = interface.vehicle, drive_of(interface.vehicle)
    unnoticed_s = min(vehicle.period_s / 2, UNNOTICED_S)
    slack = {"speed_gain": 0.0, "turn_gain": 0.0, "slip_s": UNNOTICED_S}
    slack |= dict.fromkeys(("delay_s", "lag_s", "turn_lag_s"), unnoticed_s)
    ranges = {}
    for name, least in slack.items():
        value = getattr(drive, name)
        off = max(USUAL_SPREAD * value, least)
        ranges[name] = max(value - off, 0.0), value + off
    ranges |= interface.ranges
    if "lag_s" in interface.ranges:  # the two lags are drawn together
        ranges["turn_lag_s"] = 0.0, ranges["lag_s"][1] + drive.turn_lag_s - drive.lag_s
    starting_s = 2 * drive.top_speed_mps / drive.accel_mps2 + SLOWEST_START_S
    return ranges | {
        "accel_mps2": (drive.top_speed_mps / starting_s, math.inf),
        "turning_radius_m": (0.0, (1 + SIZE_TOLERANCE) * drive.turning_radius_m),
    }
