"""Gazebo SDF worlds: the collision shapes of their models, seen from above."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import cv2
import numpy as np

from tiller.common.errors import UserError, located
from tiller.common.files import read_text
from tiller.envs.core.arrays import Array
from tiller.envs.maps.floor import MAX_COORDINATE_M, Floor, boxes

MAX_BYTES = 32 << 20
MAX_NESTING = 50
STOCK_GROUNDS = ("ground_plane", "ground plane", "ground%20plane")
GROUND_M = 0.02  # a solid that rises no higher is driven over
MAX_TILT_RAD = math.radians(3)  # of a solid that has settled in a saved world


def read_sdf_world(path: Path, height_m: float) -> Floor:
    """Fixed solids above `height_m` are passed beneath, unless that is 0."""
    text = read_text(path, MAX_BYTES)
    with located(path):
        worlds = _parse(text).findall("world")
        if len(worlds) != 1:
            raise UserError(f"it has {len(worlds)} <world> elements under <sdf>, and must have one")
        (world,) = worlds
        if world.findall("state/insertions/*") or world.findall("state/deletions/*"):
            raise UserError("cannot represent the <insertions> or <deletions> of its <state>")
        reader = _Reader(height_m or math.inf)
        reader.read_children(world, world.find("state"), np.eye(4), (), fixed=False)
    centres, halves, yaws = np.array(reader.blocks, complex).reshape(-1, 3).T
    return Floor(boxes(centres, halves, yaws.real), np.array(reader.discs).reshape(-1, 3), enclosed=False)


def _parse(text: str) -> Element:
    """With names in lower case. Prefixes such as gz: are plain text, since Gazebo leaves them undeclared."""

    def refuse_doctype(*_: object) -> None:
        raise UserError("a world file may not have a <!DOCTYPE>")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = lambda tag, given: builder.start(
        tag.lower(), {name.lower(): value for name, value in given.items()}
    )
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text.lstrip(" \t\n"), True)
    except expat.ExpatError as error:
        raise UserError(str(error)) from None
    return builder.close()


class _Reader:
    def __init__(self, height_m: float) -> None:
        self.blocks: list[tuple[complex, complex, float]] = []
        self.discs: list[tuple[float, float, float]] = []
        self._height_m = height_m

    def read_children(
        self, parent: Element, state: Element | None, frame: Array, names: tuple[str, ...], fixed: bool
    ) -> None:
        """Of a world or a model. A saved state's poses are in the world's frame, and replace the others."""
        if len(names) > MAX_NESTING:
            raise UserError(f"models nest more than {MAX_NESTING} deep")
        saved = {} if state is None else {(it.tag, it.get("name")): it for it in state}
        scale = np.ones(3) if state is None else _numbers(state, "scale", 3, names, default=1.0)
        for child in parent:
            name = (*names, child.get("name", child.tag))
            if child.tag == "include":
                _check_include(child, frame, name)
            elif child.tag in ("actor", "population"):
                raise _refusal(f"the <{child.tag}>", name)
            elif child.tag in ("model", "link"):
                now = saved.get((child.tag, child.get("name")))
                if now is not None and now.find("pose") is not None:
                    pose = _pose(now, name)
                else:
                    pose = frame @ _pose(child, name)
                if child.get("placement_frame"):
                    raise _refusal("a placement_frame", name)
                if child.tag == "model":
                    self.read_children(child, now, pose, name, fixed or _is_true(child.findtext("static")))
                for collision in child.findall("collision"):
                    # Gazebo scales a collision's shape, and not its offset from the link.
                    for shape in collision.findall("geometry/*"):
                        self._read_shape(shape, pose @ _pose(collision, name), scale, name, fixed)

    def _read_shape(
        self, shape: Element, pose: Array, scale: Array, name: tuple[str, ...], fixed: bool
    ) -> None:
        if shape.tag == "empty":
            return
        if shape.tag == "plane":
            _check_ground(pose, _numbers(shape, "normal", 3, name, default=(0, 0, 1)), name)
            return
        halves, axes = _half_sides(shape, scale, name), pose[:3, :3] if shape.tag != "sphere" else np.eye(3)
        upright, (x, y, z) = int(np.abs(axes[2]).argmax()), pose[:3, 3]
        rise = np.abs(axes[2]) @ halves
        # What is not fixed falls to the ground.
        if z + rise <= GROUND_M or (fixed and z - rise > self._height_m):
            return
        if max(abs(x), abs(y), *halves) > MAX_COORDINATE_M:
            raise _refusal(f"a solid more than {MAX_COORDINATE_M:g} m out", name)
        # A cylinder may lie on its side at any roll, so only its own axis matters.
        slope = abs(axes[2, upright if shape.tag == "box" else 2])
        if math.sin(MAX_TILT_RAD) < slope < math.cos(MAX_TILT_RAD):
            raise _refusal(f"a tilted {shape.tag}", name)
        if shape.tag != "box" and slope > 0.5:
            self.discs.append((x, y, halves[0]))
            return
        along = (upright + 1) % 3 if shape.tag == "box" else 2
        across = (along + 1) % 3
        yaw = math.atan2(axes[1, along], axes[0, along])
        self.blocks.append((complex(x, y), complex(halves[along], halves[across]), yaw))


def _check_include(include: Element, frame: Array, name: tuple[str, ...]) -> None:
    uri = include.findtext("uri", "").strip()
    model = uri.rstrip("/").rpartition("/")[2].lower()
    if model in STOCK_GROUNDS:
        _check_ground(frame @ _pose(include, name), np.array([0, 0, 1]), name)
    elif model != "sun":
        raise UserError(f"cannot resolve the <include> of {uri}; paste its <model> into the world")


def _half_sides(shape: Element, scale: Array, name: tuple[str, ...]) -> Array:
    """Of the box round a solid, in its own frame."""
    if shape.tag == "box":
        halves = _numbers(shape, "size", 3, name) * scale / 2
    elif shape.tag == "cylinder":
        radius = _numbers(shape, "radius", 1, name)[0] * scale[:2].max()
        halves = np.array([radius, radius, _numbers(shape, "length", 1, name)[0] * scale[2] / 2])
    elif shape.tag == "sphere":
        halves = np.full(3, _numbers(shape, "radius", 1, name)[0] * scale.max())
    else:
        raise _refusal(f"the <{shape.tag}> {shape.findtext('uri', '').strip()}".strip(), name)
    if halves.min() <= 0:
        raise UserError(f"{'/'.join(name)}: the sizes of a <{shape.tag}> must be positive")
    return np.asarray(halves)


def _check_ground(pose: Array, normal: Array, name: tuple[str, ...]) -> None:
    level = (pose[:3, :3] @ normal)[2] > math.cos(MAX_TILT_RAD) * np.linalg.norm(normal)
    if not level or abs(pose[2, 3]) > GROUND_M:
        raise _refusal("a plane that is not the ground at z = 0", name)


def _pose(owner: Element, name: tuple[str, ...]) -> Array:
    """From the owner's frame to its parent's, as a 4 x 4 matrix."""
    matrix, pose = np.eye(4), owner.find("pose")
    if pose is None:
        return matrix
    parent_frame = {"link": "__model__", "model": "world" if len(name) == 1 else "__model__"}.get(owner.tag)
    if (frame := pose.get("relative_to") or pose.get("frame")) and frame != parent_frame:
        raise _refusal(f"a pose relative to {frame}", name)
    if pose.get("rotation_format") == "quat_xyzw":
        numbers = _numbers(owner, "pose", 7, name, default=0.0)
        sine = float(np.linalg.norm(numbers[3:6]))
        turns = [numbers[3:6] * 2 * math.atan2(sine, numbers[6]) / (sine or 1)]
    else:
        numbers = _numbers(owner, "pose", 6, name, default=0.0)
        angles = np.radians(numbers[3:]) if _is_true(pose.get("degrees")) else numbers[3:]
        turns = list(np.diag(angles)[angles != 0])
    for turn in turns:
        matrix[:3, :3] = cv2.Rodrigues(turn)[0] @ matrix[:3, :3]
    matrix[:3, 3] = numbers[:3]
    return matrix


def _numbers(
    owner: Element, tag: str, count: int, name: tuple[str, ...], default: float | tuple[float, ...] = math.nan
) -> Array:
    text = (owner.findtext(tag) or "").strip()
    try:
        numbers = np.array(text.split(), float) if text else np.full(count, default, float)
    except ValueError:
        numbers = np.zeros(0)
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise UserError(f"{'/'.join(name)}: <{tag}> must be {count} number(s), not {text[:60]!r}")
    return numbers


def _is_true(text: str | None) -> bool:
    return (text or "").strip().lower() in ("1", "true")


def _refusal(what: str, name: tuple[str, ...]) -> UserError:
    return UserError(f"{'/'.join(name)}: cannot represent {what}; only level boxes, cylinders and spheres")
