"""XML as Gazebo takes it, and the numbers and poses in it."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array

Element = Any  # lxml's

MAX_SDF_BYTES = 32 << 20
# lxml's recovery loses its place after a comment that ends in three dashes, so it is shown none.
COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
# Faults that cost no element. After any other, what was recovered may be only part of the file.
HARMLESS = {
    "ERR_ATTRIBUTE_NOT_STARTED",
    "ERR_ATTRIBUTE_REDEFINED",
    "ERR_ATTRIBUTE_WITHOUT_VALUE",
    "ERR_DOCUMENT_END",
    "ERR_ENTITYREF_SEMICOL_MISSING",
    "ERR_INVALID_ENCODING",
    "ERR_NAME_REQUIRED",
    "ERR_RESERVED_XML_NAME",
    "ERR_UNDECLARED_ENTITY",
    "ERR_UNKNOWN_VERSION",
    "ERR_VERSION_MISSING",
}


def read_xml(path: Path, max_bytes: int) -> Element:
    if path.stat().st_size > max_bytes:
        raise UserError(f"such a file may hold at most {max_bytes >> 20} MB")
    content = COMMENT.sub(lambda found: b"\n" * found[0].count(b"\n"), path.read_bytes())
    if b"<!ENTITY" in content:
        raise UserError("it may not declare an <!ENTITY>")
    parser = etree.XMLParser(
        recover=True, resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True
    )
    try:
        root = etree.fromstring(content or b" ", parser)
    except etree.XMLSyntaxError:  # even recovery gives up on binary data
        raise UserError("it is not XML") from None
    for fault in parser.error_log.filter_from_fatals():
        if root is None or fault.type_name not in HARMLESS:
            raise UserError(f"line {fault.line}: {fault.message.strip()}")
    return root


def read_sdf(path: Path) -> Element:
    """With names in lower case."""
    root = read_xml(path, MAX_SDF_BYTES)
    for element in root.iter(etree.Element):
        if not element.prefix and ":" not in (tag := element.tag.rpartition("}")[2].lower()):
            element.tag = tag
        for name, value in element.items():
            if ":" not in name and not name.islower():
                element.set(name.lower(), value)
    return root


def text_of(owner: Element, tag: str) -> str:
    return str(owner.findtext(tag) or "").strip()


def is_true(text: str | None) -> bool:
    return (text or "").strip().lower() in ("1", "true")


def numbers(owner: Element, tag: str, *default: float) -> Array:
    """As many as the default has."""
    text = text_of(owner, tag)
    try:
        values = np.array(text.split() or default, float)
    except ValueError:
        values = np.zeros(0)
    if (
        tag == "pose"
        and len(default) == 6
        and len(values) >= 3
        and not values[3 if len(values) < 6 else 6 :].any()
    ):
        values = np.append(values, np.zeros(3))[:6]  # a zero too few or too many can mean only one thing
    if len(values) != len(default) or not np.isfinite(values).all():
        line = owner.find(tag).sourceline
        raise UserError(f"line {line}: <{tag}> must be {len(default)} number(s), not {text[:60]!r}")
    return values


def number(owner: Element, tag: str, default: float) -> float:
    return float(numbers(owner, tag, default)[0])


def pose_of(owner: Element) -> Array:
    """Its <pose> as a 4 x 4 matrix."""
    matrix, pose = np.eye(4), owner.find("pose")
    if pose is None:
        return matrix
    if pose.get("rotation_format") == "quat_xyzw":
        values = numbers(owner, "pose", 0, 0, 0, 0, 0, 0, 1)
        x, y, z, w = values[3:] / (np.linalg.norm(values[3:]) or 1)
        cross = np.array([(0, -z, y), (z, 0, -x), (-y, x, 0)])
        matrix[:3, :3] += 2 * w * cross + 2 * cross @ cross
    else:
        values = numbers(owner, "pose", 0, 0, 0, 0, 0, 0)
        angles = np.radians(values[3:]) if is_true(pose.get("degrees")) else values[3:]
        for (a, b), angle in zip(((1, 2), (2, 0), (0, 1)), angles.tolist(), strict=True):
            if angle:
                cos, sin = math.cos(angle), math.sin(angle)
                matrix[a], matrix[b] = cos * matrix[a] - sin * matrix[b], sin * matrix[a] + cos * matrix[b]
    matrix[:3, 3] = values[:3]
    return matrix
