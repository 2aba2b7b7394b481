"""The files behind a world's URIs, in the places where Gazebo looks. Nothing is downloaded."""

# ruff: noqa: PTH100, PTH112, PTH113 (pathlib raises for a folder that the user may not enter)

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from tiller.common.errors import located
from tiller.envs.maps.gazebo.document import read_sdf, text_of

PATH_VARIABLES = (
    "GZ_SIM_RESOURCE_PATH",
    "IGN_GAZEBO_RESOURCE_PATH",
    "GAZEBO_MODEL_PATH",
    "GAZEBO_RESOURCE_PATH",
    "SDF_PATH",
    "ROS_PACKAGE_PATH",
)
FUEL_VARIABLES = ("GZ_FUEL_CACHE_PATH", "IGN_FUEL_CACHE_PATH")
FOLDERS_UP = 5  # from a world in a package's worlds/x/ to the workspace, and one more
FUEL_URI = re.compile(r"https?://[^/]+/[\d.]+/([^/]+)/models/([^/]+)(?:/(\d+|tip))?(?:/files)?/?(.*)", re.I)
FIND_PACKAGE = re.compile(r"^(?:file://)?\$\(find(?:-pkg-share)? +([^)]+)\)")


class Resources:
    def __init__(self, world: Path) -> None:
        # A launch file usually adds these to Gazebo's path. A linked world has neighbours at both ends.
        ends = Path(os.path.abspath(world)), world.resolve()
        above = list(dict.fromkeys(folder for end in ends for folder in end.parents[:FOLDERS_UP]))
        self._near = [
            *_from_variables(PATH_VARIABLES),
            *(it for folder in above for it in (folder, folder / "models")),
            *(prefix / "share" for prefix in _from_variables(("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH"))),
            Path.home() / ".gazebo" / "models",
            *sorted(Path("/usr/share").glob("gazebo-*/models")),
        ]
        self._above = above
        self._fuel = [
            *_from_variables(FUEL_VARIABLES),
            *(Path.home() / it / "fuel" for it in (".gz", ".ignition")),
        ]
        self._found: dict[tuple[str, Path], Path | None] = {}

    def searched(self) -> str:
        """In words."""
        folders = (str(it) for it in dict.fromkeys([*self._near, *self._fuel]) if os.path.isdir(it))
        return f"{', '.join(folders)}; add a folder to GZ_SIM_RESOURCE_PATH or GAZEBO_MODEL_PATH"

    def file(self, uri: str, folder: Path) -> Path | None:
        """What a file in this folder means by a URI. For a model's folder, that is its SDF file."""
        if (uri, folder) not in self._found:
            files = (_model_file(it) if os.path.isdir(it) else it for it in self._candidates(uri, folder))
            self._found[uri, folder] = next(filter(os.path.isfile, files), None)
        return self._found[uri, folder]

    def _candidates(self, uri: str, folder: Path) -> Iterator[Path]:
        if fuel := FUEL_URI.fullmatch(uri):
            owner, name, version, rest = (unquote(it or "") for it in fuel.groups())
            yield from (it / rest for it in self._cached(owner, name, version))
            uri = f"model://{name}/{rest}"
        scheme, _, path = FIND_PACKAGE.sub(r"package://\1", uri).replace("\\", "/").rpartition("://")
        parts = [part for part in path.split("/") if part]
        if not parts:
            return
        if scheme in ("", "file"):
            yield folder / path
        # An absolute path from another computer may still end as one here does.
        tails = range(len(parts) - 1) if path.startswith("/") else range(1)
        for skipped in tails:
            roots = (*self._near, folder, *folder.parents[:2])
            yield from (root.joinpath(*parts[skipped:]) for root in roots)
        yield from (root.joinpath(*parts[1:]) for root in self._elsewhere(parts[0]))

    def _elsewhere(self, name: str) -> Iterator[Path]:
        """Folders that go by a name: models sorted by kind or in another package, and renamed packages."""
        for folder in self._above:
            yield from (kind / name for kind in _children(folder / "models"))
            if os.path.isfile(manifest := folder / "package.xml"):
                with located(manifest):
                    if text_of(read_sdf(manifest), "name") == name:
                        yield folder
                yield from (package / "models" / name for package in _children(folder.parent))
        yield from self._cached("", name, "")

    def _cached(self, owner: str, name: str, version: str) -> Iterator[Path]:
        """Fuel keeps server/owner/models/name/version. The newest comes first."""
        spellings = name.lower(), quote(name.lower()), name
        for server in (server for cache in self._fuel for server in _children(cache)):
            for shelf in (
                it / "models" for it in _children(server) if owner.lower() in ("", it.name.lower())
            ):
                versions = [it for word in spellings for it in _children(shelf / word) if it.name.isdecimal()]
                yield from sorted(versions, key=lambda it: (it.name != version, -int(it.name)))


def _from_variables(names: tuple[str, ...]) -> list[Path]:
    return [Path(it) for name in names for it in os.environ.get(name, "").split(os.pathsep) if it]


def _children(folder: Path) -> list[Path]:
    readable = os.path.isdir(folder) and os.access(folder, os.R_OK)
    return sorted(folder.iterdir()) if readable else []


def _model_file(folder: Path) -> Path:
    """The newest version that its model.config lists."""
    listed = []
    if os.path.isfile(config := folder / "model.config"):
        with located(config):
            listed = read_sdf(config).findall("sdf")
    listed.sort(key=lambda it: [-int(part) for part in re.findall(r"\d+", it.get("version", "0"))])
    files = (folder / (it.text or "").strip() for it in listed)
    return next(filter(os.path.isfile, files), folder / "model.sdf")
