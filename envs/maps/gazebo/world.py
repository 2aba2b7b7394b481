"""A Gazebo world or model, as one vehicle meets it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError, located
from tiller.envs.core.arrays import Array
from tiller.envs.maps.floor import MAX_COORDINATE_M, Floor
from tiller.envs.maps.gazebo import shapes
from tiller.envs.maps.gazebo.actors import walk_of
from tiller.envs.maps.gazebo.document import Element, is_true, number, numbers, pose_of, read_sdf, text_of
from tiller.envs.maps.gazebo.frames import Frame
from tiller.envs.maps.gazebo.meshes import read_mesh, transformed
from tiller.envs.maps.gazebo.resources import Resources
from tiller.envs.maps.site import WAYPOINT, Site
from tiller.envs.maps.solids import Solid, floor_level_m, plan_between, settled
from tiller.envs.vehicles import Vehicle

MAX_NESTING = 50
MAX_FRAMES = 200_000
MAX_TRIANGLES = 10_000_000
GROUND_M = 0.02  # a solid that rises no higher is driven over
HEADROOM_M = 1.8  # a vehicle of unknown height passes under what people do
MAX_TILT_RAD = math.radians(3)
PERSON_RADIUS_M = 0.25
STOCK_MODEL = re.compile(r"/(sun|ground(?:_| |%20)plane)(?:/\d+)?/*$", re.I)  # come with Gazebo
NEW_GAZEBO_PLUGIN = re.compile(r"gz-sim|ignition-gazebo")
FRAME_KINDS = ("model", "link", "collision", "joint", "frame", "actor", "population")


def read_world(path: Path, vehicle: Vehicle, skip_missing: bool = False) -> tuple[Floor, Site]:
    """What the vehicle can touch, and the site, which has no trips yet."""
    reader = _Reader(path)
    if reader.missing and not skip_missing:
        raise UserError(
            f"{path}: cannot find or read {', '.join(reader.missing)}. "
            f"Looked in {reader.resources.searched()}, or go without by --skip-missing"
        )
    lidar_m = vehicle.lidar.height_m if vehicle.lidar else 0.0
    level_m = floor_level_m(reader.fixed, reader.ground_m)
    solids = settled(reader.fixed, [group for group in reader.loose if group], level_m)
    standing = np.array(reader.standing).reshape(-1, 3)

    def plan(low_m: float, high_m: float) -> Floor:
        floor = plan_between(solids, level_m + low_m, level_m + high_m)
        return replace(floor, discs=np.concatenate([floor.discs, standing]))

    touched = plan(GROUND_M, max(vehicle.height_m or HEADROOM_M, lidar_m))
    seen = plan(lidar_m, lidar_m) if lidar_m else None
    stops = [(walker, *row) for walker, walk in enumerate(reader.walks) for row in walk.tolist()]
    return touched, Site(
        touched.segments,
        touched.discs,
        seen=(seen.segments, seen.discs) if seen else None,
        actors=np.array(stops, WAYPOINT),
        missing=tuple(reader.missing),
    )


class _Reader:
    def __init__(self, path: Path) -> None:
        self.resources = Resources(path)
        self.fixed: list[Solid] = []
        self.loose: list[list[Solid]] = []  # a group for each model that is free to fall
        self.ground_m: float | None = None
        self.walks: list[Array] = []
        self.standing: list[tuple[float, float, float]] = []
        self.missing: dict[str, None] = {}
        self._documents: dict[Path, Element] = {}
        self._meshes: dict[tuple[Path, str], Array] = {}
        self._frames = self._triangles = 0
        root = self._document(path)
        worlds = root.findall("world")
        if len(worlds) > 1 or not (worlds or root.findall("model")):
            raise UserError(f"{path}: an SDF file has one <world>, or a <model>, under its <sdf>")
        world = Frame(worlds[0] if worlds else root, path)
        plugins = " ".join(it.get("filename", "") for it in root.iter("plugin"))
        self._classic = not NEW_GAZEBO_PLUGIN.search(plugins) and not re.match(
            r"1\.([89]|\d\d)", root.get("version", "")
        )
        try:
            self._grow(world, (path.resolve(),), 0)
            self._place_children(world, np.eye(4), world.element.find("state"), None)
        except UserError as error:
            raise UserError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None

    def _document(self, path: Path) -> Element:
        if path not in self._documents:
            with located(path):
                self._documents[path] = read_sdf(path)
        return self._documents[path]

    def _grow(self, frame: Frame, files: tuple[Path, ...], depth: int) -> None:
        """Give it its children, and them theirs. `files` are those that are being included."""
        self._frames += 1
        if depth > MAX_NESTING or self._frames > MAX_FRAMES:
            raise UserError(f"models nest more than {MAX_NESTING} deep, or have over {MAX_FRAMES:,} parts")
        deleted = {(it.text or "").strip() for it in frame.element.findall("state/deletions/name")}
        for element in (*frame.element, *frame.element.findall("state/insertions/model")):
            child, inner = Frame(element, frame.file, frame) if element.tag in FRAME_KINDS else None, files
            if element.tag == "include" and (child := self._included(element, frame)):
                inner = (*files, child.file.resolve())
                if inner[-1] in files:
                    raise UserError(f"{text_of(element, 'uri')} includes itself")
            if child and child.name not in deleted:
                self._grow(child, inner, depth + 1)
                frame.adopt(child)

    def _included(self, include: Element, parent: Frame) -> Frame | None:
        uri = text_of(include, "uri")
        if file := self.resources.file(uri, parent.file.parent):
            root = self._document(file)
            for element in root.iterchildren("model", "actor", "light"):
                return Frame(element, file, parent, include)
            uri = f"{uri} (it holds no SDF model)"
        elif stock := STOCK_MODEL.search(uri):
            if stock[1].lower() != "sun":
                self._lay_ground(pose_of(include)[2, 3])
            return None
        self.missing[uri or f"the <include> of line {include.sourceline}"] = None
        return None

    def _place_children(self, parent: Frame, pose: Array, state: Element, group: list[Solid] | None) -> None:
        """A saved state's poses are in the world's frame, and replace the others."""
        saved = {} if state is None else {_state_key(it): it for it in state if isinstance(it.tag, str)}
        scale = np.ones(3) if state is None else numbers(state, "scale", 1, 1, 1)
        for child in parent.children:
            if child.kind in ("joint", "frame", "light"):
                continue
            now = saved.get((child.kind, child.name.rpartition("::")[2]))
            now = saved.get((child.kind, child.name), now)
            for owner in (child.include, child.element):
                if now is None and owner is not None:
                    now = owner.find("model_state")
            saved_pose = now is not None and now.find("pose") is not None
            at = pose_of(now) if saved_pose else pose @ child.pose_in_parent()
            if child.kind == "model":
                self._place_children(child, at, now, self._group_for(child, group))
            elif child.kind == "link":
                self._add_link(child, at, scale, self.fixed if group is None else group)
            elif child.kind == "actor":
                self._add_actor(child, at)
            elif child.kind == "population":
                for spot in _spots(child.element):
                    self._count(1000)
                    self._place_children(child, at @ spot, None, group)

    def _group_for(self, model: Frame, group: list[Solid] | None) -> list[Solid]:
        element = model.element
        held = any(text_of(joint, "parent") == "world" for joint in element.findall("joint")) or any(
            is_true(text_of(link, "kinematic")) or not is_true(text_of(link, "gravity") or "true")
            for link in element.findall("link")
        )
        if model.static or held:
            return self.fixed
        if group is None:
            self.loose.append(group := [])
        return group

    def _add_link(self, link: Frame, pose: Array, scale: Array, group: list[Solid]) -> None:
        for collision in link.children:
            geometry = collision.element.find("geometry")
            ghostly = is_true(text_of(collision.element, "surface/contact/collide_without_contact"))
            if geometry is None or not len(geometry) or ghostly:
                continue
            # Gazebo scales a collision's shape, and not its offset from the link.
            at = pose @ collision.pose_in_parent()
            with located(link.file):
                solid = self._solid(geometry, at, scale, link)
                if solid and not np.abs(solid.bounds).max() <= MAX_COORDINATE_M:
                    raise UserError(
                        f"line {geometry.sourceline}: a solid reaches past {MAX_COORDINATE_M:g} m"
                    )
            if solid:
                self._count(len(solid.triangles))
                group.append(solid)

    def _solid(self, geometry: Element, pose: Array, scale: Array, link: Frame) -> Solid | None:
        shape = geometry[0]
        if shape.tag in shapes.PRIMITIVES:
            return shapes.primitive(shape, pose, scale)
        if shape.tag == "polyline":
            return shapes.polylines(geometry.findall("polyline"), pose, scale)
        if shape.tag == "mesh":
            return self._mesh(shape, pose * (*scale * numbers(shape, "scale", 1, 1, 1), 1), link.file.parent)
        if shape.tag == "plane":
            normal = pose[:3, :3] @ numbers(shape, "normal", 0, 0, 1)
            normal /= np.linalg.norm(normal) or 1
            if abs(normal[2]) < math.sin(MAX_TILT_RAD):
                return shapes.wall_plane(shape, pose, normal)
            if abs(normal[2]) > math.cos(MAX_TILT_RAD):
                if normal[2] > 0:
                    self._lay_ground(pose[2, 3])
                return None
        if shape.tag != "empty":
            assert link.parent
            self.missing[f"the <{shape.tag}> of {link.parent.name} (the ground must be level)"] = None
        return None

    def _mesh(self, shape: Element, matrix: Array, folder: Path) -> Solid | None:
        uri, part = text_of(shape, "uri") or text_of(shape, "filename"), text_of(shape, "submesh/name")
        file = self.resources.file(uri, folder)
        if file is None:
            self.missing[uri or f"the <mesh> of line {shape.sourceline}"] = None
            return None
        if (file, part) not in self._meshes:
            try:
                self._meshes[file, part] = read_mesh(file, part)
            except UserError as error:
                self._meshes[file, part], self.missing[f"{uri} ({error})"] = np.zeros((0, 3, 3)), None
        triangles = self._meshes[file, part]
        if not len(triangles):
            return None
        if is_true(text_of(shape, "submesh/center")):
            triangles = triangles - Solid(triangles).bounds.mean(axis=0)
        return Solid(transformed(triangles, matrix))

    def _add_actor(self, actor: Frame, pose: Array) -> None:
        # Gazebo Classic puts waypoints in the world's frame, and its successor in the actor's.
        with located(actor.file):
            walk = walk_of(actor.element, np.eye(4) if self._classic else pose)
        if len(walk) and np.ptp(walk[:, 1:], axis=0).any():
            self.walks.append(walk)
        else:
            x, y = walk[0, 1:] if len(walk) else pose[:2, 3]
            self.standing.append((x, y, PERSON_RADIUS_M))

    def _lay_ground(self, height_m: float) -> None:
        self.ground_m = height_m if self.ground_m is None else max(self.ground_m, height_m)

    def _count(self, triangles: int) -> None:
        self._triangles += triangles
        if self._triangles > MAX_TRIANGLES:
            raise UserError(f"its solids have more than {MAX_TRIANGLES:,} triangles")


def _state_key(saved: Element) -> tuple[str, str]:
    return saved.tag.removesuffix("_state"), saved.get("name", "")


def _spots(population: Element) -> Iterator[Array]:
    """Where its models stand. Gazebo draws random ones afresh; these are always the same."""
    kind = text_of(population, "distribution/type") or "random"
    rows, columns = (int(number(population, f"distribution/{it}", 1)) for it in ("rows", "cols"))
    count = rows * columns if kind == "grid" else int(number(population, "model_count", 1))
    step, size = (
        numbers(population, "distribution/step", 0.5, 0.5, 0),
        numbers(population, "box/size", 1, 1, 1),
    )
    rng, radius_m = np.random.default_rng(0), number(population, "cylinder/radius", 0)
    for index in range(count):
        spot = np.eye(4)
        if kind == "grid":
            spot[:2, 3] = step[:2] * (index % columns, index // columns)
        elif kind in ("linear-x", "linear-y", "linear-z"):
            axis = "xyz".index(kind[-1])
            spot[axis, 3] = size[axis] * ((index + 0.5) / count - 0.5)
        elif radius_m:
            place = radius_m * math.sqrt(rng.random()) * np.exp(2j * math.pi * rng.random())
            spot[:2, 3] = place.real, place.imag
        else:
            spot[:2, 3] = size[:2] * rng.uniform(-0.5, 0.5, 2)
        yield spot
