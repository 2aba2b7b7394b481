"""Reading users' files, and writes that leave either the old file or the whole new one."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tiller.common.errors import UserError


def named_file(kind: str, name: str, built_in: Iterable[str]) -> Path:
    """The file behind a name that was none of the built-in ones."""
    if not Path(name).is_file():
        raise UserError(f"no {kind} {name!r}: it is no file, nor one of {', '.join(built_in)}")
    return Path(name)


def read_text(path: Path, max_bytes: int) -> str:
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path}: such a file may hold at most {max_bytes >> 10:,} kB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None


def read_typed(path: Path, max_bytes: int) -> str:
    """A file of settings, less what comes along when its text is pasted from a web page."""
    return re.sub(r"(?m)^```\w*$", "", read_text(path, max_bytes).replace("\N{NO-BREAK SPACE}", " "))


def read_json(path: Path) -> dict[str, Any]:
    return _parse_json(path.read_bytes(), str(path))


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    lines = enumerate(path.read_bytes().splitlines(), start=1)
    return [_parse_json(line, f"{path}: line {number}") for number, line in lines if line.strip()]


def _parse_json(text: bytes, source: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content := json.loads(text), dict):
            return content
    raise UserError(f"{source} is damaged")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, default=str) + "\n")
