"""What a Lane environment remembers."""

import numpy as np

from tiller.envs.core.episode import state_dtype
from tiller.envs.physics.kinematics import MOTION_FIELDS

REWARD_TERMS = ("progress", "offset", "alignment", "collision")
PROGRESS, OFFSET, ALIGNMENT, COLLISION = range(len(REWARD_TERMS))

# A colour is red, green, blue and then their grey, from 0 to 255.
GREY = 3
COLOUR = (np.float32, (4,))

# An episode's appearance. Lengths are in tiles.
LOOK = np.dtype(
    [
        *((name, *COLOUR) for name in ("road", "white", "yellow", "red", "floor", "grass", "room", "light")),
        *(
            (name, np.float32)
            for name in (
                *("white_inner", "white_outer", "yellow_centre", "yellow_half", "dash_period", "dash_share"),
                *("misfit", "wear", "grain", "floor_contrast", "floor_scale", "shadows", "sight"),
                *("room_contrast", "room_rise", "glare", "glare_heading", "vignette", "blur", "noise"),
                *("pitch", "yaw", "roll", "x", "y", "height", "zoom", "shift_across", "shift_down", "jolts"),
                *("mask_across", "mask_down", "bulge"),
            )
        ),
        ("lens", np.int32),
        ("room_at", np.int32),
    ],
    align=True,
)

STATE = state_dtype(
    len(REWARD_TERMS),
    *MOTION_FIELDS,
    # The axle's tile, and the side by which it came in: along its lane, or else backwards.
    *((name, np.int32) for name in ("column", "row", "door")),
    ("backed_in", np.bool_),
    # The lane across that tile, and the axle's place in it.
    *((name, np.int32) for name in ("facing", "turn")),
    *((name, np.float64) for name in ("share", "offset_m", "heading_error")),
    # Sums over the episode's time.
    *((name, np.float64) for name in ("lane_distance_m", "wrong_lane_s", "offset_m_s", "heading_error_s")),
    # The parts are the map's, then any blocker's, then clutter that is never on the road.
    *((name, np.int32) for name in ("clutter_from", "part_count")),
    ("nearness", np.float64),  # of whatever is in the lane ahead
    *((name, np.bool_) for name in ("blocked", "waiting")),  # whether blockers come, and one is near
    ("blocker_s", np.float64),  # until one comes or goes
    ("look", LOOK),
    # For the latest frame.
    ("jolt", np.float32),
    ("noise_at", np.int32),
)
