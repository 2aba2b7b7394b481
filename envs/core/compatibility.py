"""Whether a policy fits a vehicle. Evaluation and deployment both ask here.

The observation is always built for the trained vehicle, and the physics from the actual one.
"""

import math
from operator import attrgetter

from tiller.common.errors import UserError
from tiller.envs.interface import Interface
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle

SIZES = ("length_m", "width_m")
SIZE_TOLERANCE = 0.2  # a policy judges gaps by its own footprint, and two people never measure one alike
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
    beyond = []
    for name, (low, high) in interface.trained_ranges().items():
        value = attrgetter(name)(vehicle)
        if not low - 1e-9 <= value <= high + 1e-9:
            beyond.append(f"{name} is {value:g}, and the policy trained on {low:.3g} to {high:.3g}")
    return beyond
