"""Where a robot's lidar and camera sit, and what Gazebo's elements say of them."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from trimesh.transformations import compose_matrix

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.ros.messages import mount_of
from tiller.hardware.urdf.chassis import Origin
from tiller.hardware.urdf.description import Description
from tiller.hardware.urdf.draft import Draft

LIDAR = re.compile("scan|laser|lidar|hokuyo|velodyne|(?<![a-z])(lds|urg|sick|lms)", re.IGNORECASE)
CAMERA = re.compile("camera", re.IGNORECASE)
FITTING = re.compile("mount|bracket|holder|plate|support|optical|screw|_ir|cliff", re.IGNORECASE)
LIDAR_TYPES, CAMERA_TYPES = ("ray", "gpu_ray", "lidar", "gpu_lidar"), ("camera", "depth", "rgbd_camera")
NARROWEST_LIDAR_DEG, ALL_ROUND_DEG = 45, 355  # a narrower one is a sonar or a cliff sensor
MAX_CAMERA_YAW_DEG = 15
SECTORS, MAX_RAYS_PER_SECTOR = 36, 10
SHORTEST_PERIOD_S = 0.1


class Sensor(NamedTuple):
    link: str
    pose: Array
    element: Any = None  # Gazebo's <sensor>

    def number(self, path: str) -> float | None:
        text = None if self.element is None else self.element.findtext(path)
        try:
            return float(text) if text and math.isfinite(float(text)) else None
        except ValueError:
            raise UserError(f"the sensor on {self.link} has {text.strip()!r} for a number") from None  # type: ignore[union-attr]

    @property
    def fov_deg(self) -> float | None:
        """A lidar's, taken evenly to both sides of its own zero."""
        first, last = (self.number(f".//horizontal/{end}_angle") for end in ("min", "max"))
        if first is None or last is None:
            return None
        if (span_deg := math.degrees(abs(last - first))) >= ALL_ROUND_DEG:
            return 360.0
        return 2 * math.degrees(min(-first, last)) if first < 0 < last else span_deg


def describe_lidar(description: Description, draft: Draft, origin: Origin, link: str | None) -> None:
    simulated = [
        it for it in _simulated(description, LIDAR_TYPES) if (it.fov_deg or 0) >= NARROWEST_LIDAR_DEG
    ]
    lidars = simulated or _named(description, LIDAR)
    if link:
        if link not in description.links:
            raise UserError(f"it has no link {link}; its links are {', '.join(description.links)}")
        lidars = [it for it in simulated if it.link == link] or [Sensor(link, description.links[link].pose)]
    rate_hz = lidars[0].number("update_rate") if lidars else None
    period_s = max(1 / rate_hz, SHORTEST_PERIOD_S) if rate_hz else None
    draft.put_or_ask("period_s", period_s, "between decisions: one turn of the lidar, or 0.1")
    if not lidars:
        draft.remarks["drive"] = "no lidar was found; if it has one, name its link with --lidar"
        return
    lidar, *others = lidars
    mount = mount_of(lidar.pose)
    rivals = f"; --lidar chooses {' or '.join(it.link for it in others)} instead" if others else ""
    draft.put("lidar.x_m", mount.x_m - origin.x_m, f"of {lidar.link}{rivals}")
    draft.put("lidar.y_m", mount.y_m - origin.y_m)
    draft.put("lidar.height_m", max(float(lidar.pose[2, 3]) - origin.z_m, 0.0))
    inverted = "it is upside down: tf says so, or upside_down in a robot file" if mount.upside_down else ""
    draft.put("lidar.yaw_deg", math.degrees(mount.yaw_rad), inverted)
    draft.put_or_ask("lidar.fov_deg", lidar.fov_deg, "360 for one that spins in the open")
    draft.put_or_ask("lidar.range_m", lidar.number(".//range/max"), "range_max in its scans")
    draft.put_or_ask("lidar.min_range_m", lidar.number(".//range/min"), "range_min in its scans")
    beams = lidar.number(".//horizontal/samples") or SECTORS * MAX_RAYS_PER_SECTOR
    draft.put("lidar.sectors", SECTORS)
    draft.put("lidar.rays_per_sector", min(math.ceil(beams / SECTORS), MAX_RAYS_PER_SECTOR))
    if noise_m := lidar.number(".//noise/stddev"):
        draft.put("lidar.noise_m", noise_m)


def describe_camera(description: Description, draft: Draft, origin: Origin) -> None:
    """The first that looks ahead, since a vehicle file can place no other."""
    for camera in (*_simulated(description, CAMERA_TYPES), *_named(description, CAMERA)):
        ahead, left, up = camera.pose[:3, 0]
        x_m, y_m, height_m = (camera.pose[:3, 3] - origin).tolist()
        if abs(math.degrees(math.atan2(left, ahead))) < MAX_CAMERA_YAW_DEG and height_m > 0:
            draft.put("camera.x_m", x_m, f"of {camera.link}")
            draft.put("camera.y_m", y_m)
            draft.put("camera.height_m", height_m)
            draft.put("camera.pitch_deg", -math.degrees(math.atan2(up, math.hypot(ahead, left))))
            fov_rad = camera.number(".//horizontal_fov")
            draft.put_or_ask("camera.fov_deg", fov_rad and math.degrees(fov_rad), "horizontal")
            for side in ("width", "height"):
                if pixels := camera.number(f".//image/{side}"):
                    draft.put(f"camera.{side}_px", round(pixels))
            return


def _simulated(description: Description, types: tuple[str, ...]) -> Iterator[Sensor]:
    for element in description.xml.iterfind("gazebo/sensor"):
        link = description.links.get(element.getparent().get("reference"))
        if link and element.get("type") in types:
            try:
                x, y, z, *angles = map(float, (element.findtext("pose") or "").split() or [0] * 6)
                offset = compose_matrix(translate=(x, y, z), angles=np.reshape(angles, 3))
            except ValueError:
                raise UserError(f"the <pose> of the sensor on {link.name} is not six numbers") from None
            yield Sensor(link.name, link.pose @ offset, element)


def _named(description: Description, word: re.Pattern[str]) -> list[Sensor]:
    """The innermost links with such a name, since a sensor's own frame hangs from its case."""
    links = [it for it in description.links.values() if word.search(it.name) and not FITTING.search(it.name)]
    cases = {joint.parent for link in links for joint, _ in link.joints}
    return [Sensor(link.name, link.pose) for link in links if link.name not in cases]
