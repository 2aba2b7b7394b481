"""SDF's tree of named frames: worlds, models, links, joints, frames and collisions, and where each is."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError, located
from tiller.envs.core.arrays import Array
from tiller.envs.maps.gazebo.document import Element, is_true, pose_of, text_of

MAX_CHAIN = 100  # of poses that are each relative to the next


@dataclass(eq=False)
class Frame:
    element: Element
    file: Path  # that the element is in
    parent: "Frame | None" = None
    include: Element = None  # that brought it in, and may override its name, pose and more
    children: list["Frame"] = field(default_factory=list)
    by_name: dict[str, "Frame"] = field(default_factory=dict)
    pose: Array | None = None  # in its parent's frame, once worked out

    @property
    def kind(self) -> str:
        return str(self.element.tag)

    @property
    def name(self) -> str:
        return self._override("name") or str(self.element.get("name", self.kind))

    @property
    def static(self) -> bool:
        return is_true(self._override("static") or text_of(self.element, "static"))

    def adopt(self, child: "Frame") -> None:
        self.children.append(child)
        self.by_name.setdefault(child.name, child)
        if child.include is not None and is_true(child.include.get("merge")):
            self.by_name = child.by_name | self.by_name

    def pose_in_parent(self, chain: int = 0) -> Array:
        if self.pose is None:
            if chain > MAX_CHAIN:
                raise UserError(f"the pose of {self.name} is relative to itself, through other frames")
            self.pose = self._place(chain + 1)
        return self.pose

    def _override(self, tag: str) -> str:
        return "" if self.include is None else text_of(self.include, tag)

    def _place(self, chain: int) -> Array:
        assert self.parent
        overridden = self.include is not None and self.include.find("pose") is not None
        owner = self.include if overridden else self.element
        with located(self.parent.file if overridden else self.file):
            pose = pose_of(owner)
        # A collision names the frames of its model, not of its link.
        scope = self.parent.parent if self.kind == "collision" and self.parent.parent else self.parent
        given = {} if owner.find("pose") is None else owner.find("pose").attrib
        implied = self.element.get("attached_to") or (self.kind == "joint" and text_of(self.element, "child"))
        if name := given.get("relative_to") or implied:
            base = scope.pose_of_named(name, chain)
            if base is None:
                raise UserError(f"the pose of {self.name} is relative to {name}, which is no frame beside it")
        else:  # before SDF 1.7 it was `frame`, which Gazebo let name anything
            name = given.get("frame")
            base = scope.pose_of_named(name, chain) if name and name != self.name else None
        if base is not None:
            pose = base @ pose
            if scope is not self.parent:
                pose = np.linalg.inv(self.parent.pose_in_parent(chain)) @ pose
        if name := self._override("placement_frame") or self.element.get("placement_frame"):
            handle = self.pose_of_named(name, chain)
            if handle is None:
                raise UserError(f"the placement_frame of {self.name}, {name}, is no frame in it")
            pose = pose @ np.linalg.inv(handle)
        return pose

    def pose_of_named(self, name: str, chain: int) -> Array | None:
        """In this frame. Names of nested frames are joined by ::."""
        if name in ("__model__", "world"):
            return np.eye(4)
        first, _, rest = (name, "", "") if name in self.by_name else name.partition("::")
        child = self.by_name.get(first)
        pose = child.pose_of_named(rest or "__model__", chain) if child else None
        while pose is not None and child is not None and child is not self:
            pose, child = child.pose_in_parent(chain) @ pose, child.parent
        return pose
