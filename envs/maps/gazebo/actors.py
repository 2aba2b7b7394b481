"""The walks of a world's actors."""

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.gazebo.document import Element, is_true, number, pose_of, text_of

FOREVER_S = 1e6


def walk_of(actor: Element, frame: Array) -> Array:
    """Rows of time, x and y from a time of 0, for waypoints given in this frame. None if it has no script."""
    script = actor.find("script")
    if script is None:
        return np.zeros((0, 3))
    rows: list[tuple[float, ...]] = []
    began_s = max(number(script, "delay_start", 0), 0)
    for trajectory in sorted(script.findall("trajectory"), key=lambda it: it.get("id", "").zfill(9)):
        stops = sorted(
            (began_s + max(number(it, "time", 0), 0), *(frame @ pose_of(it))[:2, 3])
            for it in trajectory.findall("waypoint")
        )
        rows += stops
        began_s = rows[-1][0] if rows else began_s
    if not rows:
        return np.zeros((0, 3))
    rows.insert(0, (0.0, *rows[0][1:]))
    if not is_true(text_of(script, "loop") or "true"):
        rows.append((began_s + FOREVER_S, *rows[-1][1:]))
    walk = np.array(rows)
    return np.asarray(walk[np.diff(walk[:, 0], prepend=-1) > 0])
