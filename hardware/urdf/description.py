"""A URDF or xacro file as links in the base's frame, with every joint at zero."""

import io
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from lxml import etree

from tiller.common.errors import UserError, needs
from tiller.common.files import read_text
from tiller.envs.core.arrays import Array
from tiller.envs.maps.gazebo.meshes import read_mesh

MAX_URDF_BYTES = 16 << 20
MAX_DEPTH = 200  # joints in one chain
BASE_LINKS = ("base_footprint", "base_link")  # by REP 105; they face the way that it drives
# These say nothing of the shape, and yourdfpy refuses sloppy ones that ROS lets pass.
UNUSED_TAGS = (
    "transmission",
    "material",
    "inertial",
    "dynamics",
    "mimic",
    "safety_controller",
    "calibration",
)
RING = np.exp(1j * np.linspace(0, math.tau, 128, endpoint=False))
BOX = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    pose: Array  # 4 x 4
    joints: tuple[tuple[Any, Array], ...]  # from the root down to it, each with its axis
    points: Array  # rows of x, y and z, whose hull is its solid
    lost_meshes: tuple[str, ...]
    solid: bool  # it has collision shapes; otherwise its points are those that are drawn

    @property
    def place(self) -> Array:
        return self.pose[:3, 3]


@dataclass(frozen=True)
class Description:
    name: str
    links: dict[str, Link]
    xml: Any  # for Gazebo's elements, which describe the sensors


def read_description(path: Path, arguments: Mapping[str, str], package_paths: Sequence[Path]) -> Description:
    with needs("ros"):
        import yourdfpy
    logging.getLogger("yourdfpy").setLevel(logging.CRITICAL)  # it logs each mesh that it cannot find
    text = _expanded(path, arguments, package_paths)
    try:
        xml = etree.fromstring(text)
        if xml.tag != "robot":
            raise UserError(f"{path} is no URDF: it begins with <{xml.tag}>, not <robot>")
        etree.strip_elements(xml, *UNUSED_TAGS)
        robot = yourdfpy.URDF.load(io.BytesIO(etree.tostring(xml)), build_scene_graph=False).robot
    except UserError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, etree.LxmlError) as error:
        cause = f"the attribute {error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a valid URDF: {cause}") from None
    return Description(robot.name, _links(robot, path), xml)


def _expanded(path: Path, arguments: Mapping[str, str], package_paths: Sequence[Path]) -> bytes:
    """Every file goes through xacro, since many that end in .urdf need it."""
    with needs("ros"):
        import xacro
        from xacrodoc import packages  # which also lets xacro find packages with no ROS
    read_text(path, MAX_URDF_BYTES)
    folders = list(path.resolve().parents)
    packages.reset()
    # A copy may have no package.xml, and a package's neighbours are often those that it needs.
    packages.update_package_cache({folder.name: folder for folder in reversed(folders)})
    own = next((folder for folder in folders if (folder / "package.xml").is_file()), None)
    neighbours = [it.parent for it in own.parent.glob("*/package.xml")] if own else []
    packages.look_in([str(it) for it in (*package_paths, *neighbours)] or [str(path.parent)])
    try:
        text: str = xacro.process_file(str(path.resolve()), mappings=dict(arguments), verbosity=0).toxml()
    except Exception as error:  # a file's expressions may raise anything
        hint = "; name the folder that holds it with --packages" if "Package not found" in str(error) else ""
        raise UserError(f"{path}: {' '.join(str(error).split())}{hint}") from None
    return text.encode()


def _links(robot: Any, path: Path) -> dict[str, Link]:
    children = defaultdict(list)
    for joint in robot.joints:
        children[joint.parent].append(joint)
    names, hung = [link.name for link in robot.links], [joint.child for joint in robot.joints]
    if len(set(hung)) < len(hung):
        raise UserError(f"{path}: the link {max(hung, key=hung.count)} is the child of two joints")
    chains: dict[str, tuple[Array, tuple[tuple[Any, Array], ...]]] = {}
    roots = sorted({*names, *children} - set(hung), key=lambda name: (name not in children, name))
    waiting: list[tuple[str, Array, tuple[tuple[Any, Array], ...]]] = [(it, np.eye(4), ()) for it in roots]
    if not roots:
        raise UserError(f"{path} has no links; if it only defines macros, give the file that uses them")
    if len(roots) > 1 and roots[1] in children:
        raise UserError(f"{path}: no joint joins {roots[0]} to {roots[1]}")
    del waiting[1:]  # a loose link is nowhere
    while waiting:
        name, pose, joints = waiting.pop()
        if len(joints) > MAX_DEPTH or not np.isfinite(pose).all():
            raise UserError(f"{path}: the link {name} is over {MAX_DEPTH} joints deep, or has no finite pose")
        chains[name] = pose, joints
        for joint in children[name]:
            child = pose if joint.origin is None else pose @ joint.origin
            axis = child[:3, :3] @ np.resize(joint.axis, 3) / (np.linalg.norm(joint.axis) or 1)
            waiting.append((joint.child, child, (*joints, (joint, axis))))
    base = next((name for ending in BASE_LINKS for name in chains if name.endswith(ending)), roots[0])
    to_base = np.linalg.inv(chains[base][0])
    return {
        link.name: _link(
            link, to_base @ pose, tuple((it, to_base[:3, :3] @ axis) for it, axis in joints), path
        )
        for link in robot.links
        if link.name in chains
        for pose, joints in [chains[link.name]]
    }


def _link(link: Any, pose: Array, joints: tuple[tuple[Any, Array], ...], path: Path) -> Link:
    clouds, lost = [np.zeros((0, 3))], []
    for shape in link.collisions or link.visuals:
        if (points := _points(shape.geometry, path)) is None:
            lost.append(shape.geometry.mesh.filename)
        else:
            clouds.append(
                trimesh.transform_points(points, pose if shape.origin is None else pose @ shape.origin)
            )
    if not np.isfinite(cloud := np.concatenate(clouds)).all():
        raise UserError(f"{path}: a shape of the link {link.name} has no finite size")
    return Link(link.name, pose, joints, cloud, tuple(lost), bool(link.collisions))


def _points(geometry: Any, path: Path) -> Array | None:
    """None for a mesh that cannot be read."""
    if geometry.box:
        return np.asarray(BOX * np.resize(geometry.box.size, 3))
    if cylinder := geometry.cylinder:
        ring = cylinder.radius * RING
        return np.array([(it.real, it.imag, end * cylinder.length) for it in ring for end in (-0.5, 0.5)])
    if geometry.sphere:
        return np.asarray(trimesh.creation.icosphere(3, geometry.sphere.radius).vertices)
    return _mesh_points(geometry.mesh, path)


def _mesh_points(mesh: Any, path: Path) -> Array | None:
    import yourdfpy
    from xacrodoc import packages

    try:
        package, _, inside = (name := mesh.filename or "").removeprefix("package://").partition("/")
        file = packages.get_file_path(package, inside)
    except packages.PackageNotFoundError:
        folder = str(path.resolve().parent)
        file = yourdfpy.filename_handler_magic(name.removeprefix("file://"), folder)
    try:
        return np.asarray(
            read_mesh(Path(file)).reshape(-1, 3) * np.resize(1 if mesh.scale is None else mesh.scale, 3)
        )
    except (OSError, UserError):
        return None
