"""The drive and the footprint that a robot's links imply."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from tiller.common.errors import UserError
from tiller.hardware.urdf.description import Description, Link
from tiller.hardware.urdf.draft import Draft

WHEEL = re.compile("wheel|tire|tyre", re.IGNORECASE)
CASTER = re.compile("cast[eo]r|swivel|roller|passive|support", re.IGNORECASE)
STEERING = re.compile("steer|hinge|knuckle", re.IGNORECASE)
ALIGNED = 0.95  # the cosine between two axes that are taken as one
TOUCHING_M = 0.03  # a sprung wheel is drawn up to this far off the floor
DRIVEN_SHARE = 0.8  # of the largest wheel's radius; a smaller one only carries weight
TREAD_SHARE = 0.2  # of a wheel's radius
MIN_TRACK_M = 0.02


class Wheel(NamedTuple):
    link: Link
    x_m: float
    y_m: float
    radius_m: float  # 0 if its shape is unknown
    steering: Any  # the joint, if it has one

    @property
    def bottom_m(self) -> float:
        return float(self.link.points[:, 2].min() if self.radius_m else self.link.place[2])


class Origin(NamedTuple):
    """The footprint's centre on the floor, in the base's frame."""

    x_m: float
    y_m: float
    z_m: float


def describe_chassis(description: Description, draft: Draft) -> Origin:
    wheels = _wheels(description)
    steered, fixed = ([it for it in wheels if bool(it.steering) == wanted] for wanted in (True, False))
    axle_m = float(np.mean([it.x_m for it in fixed]))
    across_m = [it.y_m for it in (fixed if len(fixed) > 1 else wheels)]
    draft.put("drive", "steered" if steered else "differential")
    floor_m, middle_m = min(it.bottom_m for it in wheels), (max(across_m) + min(across_m)) / 2
    origin = Origin(
        _describe_footprint(description, draft, complex(axle_m, middle_m), floor_m), middle_m, floor_m
    )
    draft.put("axle_x_m", axle_m - origin.x_m, f"of {', '.join(it.link.name for it in fixed)}")
    draft.put("wheel_track_m", max(across_m) - min(across_m))
    if steered:
        if (wheelbase_m := float(np.mean([it.x_m for it in steered])) - axle_m) <= 0:
            raise UserError(
                "its steered wheels are behind its fixed ones, and Tiller's cars steer at the front"
            )
        draft.put("wheelbase_m", wheelbase_m)
        limit = steered[0].steering.limit
        lock_rad = min(abs(limit.lower or 0), abs(limit.upper or 0)) if limit else 0
        if 0 < lock_rad < math.radians(80):
            draft.put(
                "steering_lock_deg", math.degrees(lock_rad), "the joint's limit; a servo may stop short"
            )
        else:
            draft.ask("steering_lock_deg", "the front wheels' angle at full lock")
    return origin


def _wheels(description: Description) -> list[Wheel]:
    """Those that carry and drive it: no casters, pulleys or arms."""
    links = [link for link in description.links.values() if link.joints]
    named = [link for link in links if WHEEL.search(link.name + link.joints[-1][0].name)]
    turning = [link for link in links if _spins(link, link in named)]
    rolling = [link for link in turning if abs(link.joints[-1][1][1]) > ALIGNED]
    if not rolling and sum(abs(link.joints[-1][1][0]) > ALIGNED for link in turning if link in named) > 1:
        raise UserError(
            "its wheels roll along y; by REP 103, base_link's x must point the way that it drives"
        )
    all_steer = False
    # A URDF that is only for display often fixes its wheels, or gives them any axis.
    for candidates in (rolling, [link for link in named if not STEERING.search(link.name)]):
        wheels = [wheel for link in candidates if (wheel := _wheel(link))]
        floor_m = min((it.bottom_m for it in wheels if it.radius_m), default=0)
        wheels = [
            it for it in wheels if (it.bottom_m < floor_m + TOUCHING_M if it.radius_m else it.link in named)
        ]
        largest_m = max((it.radius_m for it in wheels), default=0)
        wheels = [it for it in wheels if it.steering or not 0 < it.radius_m < DRIVEN_SHARE * largest_m]
        if wheels and np.ptp([it.y_m for it in wheels]) > MIN_TRACK_M:
            if not all(it.steering for it in wheels):
                return wheels
            all_steer = True
    if all_steer:
        raise UserError("all of its wheels steer, and Tiller's vehicles turn about a fixed axle")
    raise UserError(
        "it has no wheels: no joints on both sides turn about y, and no links are named as wheels"
    )


def _spins(link: Link, named: bool) -> bool:
    joint = link.joints[-1][0]
    travel_rad = (joint.limit.upper or 0) - (joint.limit.lower or 0) if joint.limit else 0
    return bool(
        joint.type == "continuous" or (joint.type == "revolute" and (named or travel_rad > 2 * math.tau))
    )


def _wheel(link: Link) -> Wheel | None:
    """None for a caster."""
    steering = None
    for joint, axis in link.joints[:-1]:
        upright = joint.type in ("revolute", "continuous") and abs(axis[2]) > ALIGNED
        if upright and joint.type == "continuous" and not STEERING.search(joint.name + joint.child):
            return None
        if upright or (not steering and STEERING.search(joint.child)):
            steering = joint
    if CASTER.search(link.name):
        return None
    if not len(link.points):
        return Wheel(link, float(link.place[0]), float(link.place[1]), 0.0, steering)
    low, high = link.points.min(axis=0), link.points.max(axis=0)
    radius_m = float(high[2] - low[2]) / 2
    tread_m = link.points[link.points[:, 2] <= low[2] + TREAD_SHARE * radius_m, 1]  # a hub may stick out
    return Wheel(
        link, float(low[0] + high[0]) / 2, float(tread_m.min() + tread_m.max()) / 2, radius_m, steering
    )


def _describe_footprint(description: Description, draft: Draft, axle: complex, floor_m: float) -> float:
    """The smaller of a rectangle and a circle that cover every link. Returns the x of its centre."""
    links = description.links.values()
    points = np.concatenate([[(axle.real, axle.imag, floor_m)], *(link.points for link in links)])
    plan = points[:, 0] + 1j * (points[:, 1] - axle.imag)
    centre_m = float(plan.real.max() + plan.real.min()) / 2
    sizes = {"length_m": float(np.ptp(plan.real)), "width_m": 2 * float(np.abs(plan.imag).max())}
    radius_m, hub_m = min((float(np.abs(plan - it).max()), it) for it in (axle.real, centre_m))
    # A mesh that is only drawn is a detail, unless the robot has nothing else.
    anything_solid = any(link.solid and not WHEEL.search(link.name) for link in links)
    lost = [mesh for link in links if link.solid or not anything_solid for mesh in link.lost_meshes]
    unknown = bool(lost) or min(sizes.values()) < MIN_TRACK_M
    if not unknown and math.pi * radius_m**2 < math.prod(sizes.values()):
        sizes, centre_m = {"diameter_m": 2 * radius_m}, hub_m
    draft.put("footprint", "circle" if "diameter_m" in sizes else "rectangle")
    for key, size_m in (sizes | {"height_m": float(points[:, 2].max()) - floor_m}).items():
        covering_m = math.ceil(size_m * 1000 - 0.01) / 1000
        if unknown:
            cause = f"{lost[0]} could not be read; see --packages" if lost else "the URDF has no shapes"
            draft.ask(key, f"at least {covering_m:g}; {cause}")
        else:
            draft.put(key, covering_m)
    return centre_m
