"""The triangles of a collision mesh, in metres."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.maps.gazebo.document import Element, read_xml

MAX_MESH_BYTES = 256 << 20
FORMATS = ("dae", "stl", "obj", "glb", "gltf")
READER_OPTIONS: dict[str, dict[str, Any]] = {
    "obj": {"skip_materials": True, "split_objects": True},
    "dae": {"ignore_broken": False},  # or a wall could go missing without a word
}
# These hold no surface, and are where most faults are.
COLLADA_TRIMMINGS = (
    *("bind_material", "instance_light", "instance_camera", "extra", "lines", "linestrips"),
    *(
        f"library_{it}"
        for it in ("images", "effects", "materials", "lights", "cameras", "animations", "controllers")
    ),
)


def read_mesh(path: Path, part: str = "") -> Array:
    """[triangle, corner, axis], of the whole or of a named part. As in Gazebo, <up_axis> is ignored."""
    import trimesh  # slow to import, and many worlds have no mesh

    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise UserError(f"a mesh is one of {', '.join(FORMATS)}")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise UserError(f"a mesh may hold at most {MAX_MESH_BYTES >> 20} MB")
    source, unit_m = _bare_collada(path, part) if kind == "dae" else (str(path), 1.0)
    try:
        with warnings.catch_warnings(action="ignore"):
            scene = trimesh.load(source, kind, force="scene", process=False, **READER_OPTIONS.get(kind, {}))
    except Exception as error:  # each format's reader fails in its own way
        raise UserError(f"it is no {kind.upper()} mesh: {error}") from None
    pieces = [np.zeros((0, 3, 3))]
    for node in scene.graph.nodes_geometry:
        pose, name = scene.graph[node]
        mesh = scene.geometry[name]
        if isinstance(mesh, trimesh.Trimesh) and (kind == "dae" or part in ("", name, node)):
            pieces.append(transformed(np.asarray(mesh.vertices)[mesh.faces].reshape(-1, 3, 3), pose))
    triangles = unit_m * np.concatenate(pieces)
    triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
    if not len(triangles):
        raise UserError(f"it has no part called {part}" if part else "it holds no triangles")
    return np.asarray(triangles)


def transformed(triangles: Array, matrix: Array) -> Array:
    """Still counter-clockwise from outside, if the matrix mirrors them."""
    moved = (triangles.reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3]).reshape(-1, 3, 3)
    return np.asarray(moved[:, ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else moved)


def _bare_collada(path: Path, part: str) -> tuple[io.BytesIO, float]:
    """The file with only its shapes, and its unit."""
    root = read_xml(path, MAX_MESH_BYTES)
    _unskin(root)
    etree.strip_elements(root, *(f"{{*}}{tag}" for tag in COLLADA_TRIMMINGS))
    for shape in root.findall(".//{*}instance_geometry") if part else ():
        if all(part not in (node.get("name"), node.get("id")) for node in shape.iterancestors()):
            shape.getparent().remove(shape)
    for numbers in root.iter(
        *(f"{{*}}{it}" for it in ("float_array", "matrix", "translate", "rotate", "scale"))
    ):
        numbers.text = (numbers.text or "").replace(",", ".")  # as 3ds Max writes them in much of Europe
    unit = root.find("{*}asset/{*}unit")
    try:
        unit_m = 1.0 if unit is None else float(unit.get("meter", "1").replace(",", "."))
    except ValueError:
        raise UserError(f"its unit, {unit.get('meter')!r}, is no number") from None
    return io.BytesIO(etree.tostring(root)), unit_m


def _unskin(root: Element) -> None:
    """A shape that a skeleton moves, such as a person's, stands as it was modelled."""
    controllers = {f"#{it.get('id')}": it.find("*[@source]") for it in root.iter("{*}controller")}
    for instance in root.findall(".//{*}instance_controller"):
        if (skin := controllers.get(instance.get("url"))) is not None:
            space, source = instance.tag.removesuffix("instance_controller"), skin.get("source")
            morph = controllers.get(source)
            instance.clear()
            instance.tag = f"{space}node"
            if matrix := skin.findtext("{*}bind_shape_matrix"):
                etree.SubElement(instance, f"{space}matrix").text = matrix
            url = source if morph is None else morph.get("source")
            etree.SubElement(instance, f"{space}instance_geometry", url=url)
