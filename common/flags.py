"""Command-line flags, as people type them and as `wandb agent` writes them."""

import contextlib
import dataclasses
import difflib
import io
import math
import sys
import types
import typing
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from tiller.common.errors import UserError, describe

Settings = TypeVar("Settings")
Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def parse(
    kind: type[Settings], argv: Sequence[str] | None = None, default: Settings | None = None
) -> Settings:
    """Fill the dataclass `kind` from the command line. Nested dataclasses share one flat set of flags."""
    import tyro  # here, so that a program which only loads a policy does not pay for it

    hints = _flat_hints(kind, default)
    words = list(_respell(list(sys.argv[1:] if argv is None else argv), hints))
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            config = (tyro.conf.OmitArgPrefixes,)
            if default is None:
                return tyro.cli(kind, args=words, config=config)
            return tyro.cli(kind, args=words, config=config, default=default)
    except SystemExit as stop:
        if not stop.code:
            raise
        # tyro draws a box: a title, the cause, a rule, then hints.
        cause = complaint.getvalue().partition("\n")[2].partition("──")[0]
        raise UserError(" ".join(cause.replace("│", " ").split())) from None


def peek(name: str, argv: Sequence[str]) -> str | None:
    """The last value given for one flag, for choices that decide which other flags exist."""
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    values = [value for flag, value in pairwise(words) if flag == _flag(name)]
    return values[-1] if values else None


def checked(name: str, hint: Any, value: Any) -> Any:
    """`value` converted to the type `hint` and held to its bounds."""
    try:
        converted = _adapter(hint).validate_python(value)
    except ValidationError as error:
        raise UserError(f"{name} {value}: {describe(error)}") from None
    if isinstance(converted, float) and not math.isfinite(converted):
        raise UserError(f"{name} {value}: input should be a finite number")
    return converted


@cache
def field_hints(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flat_hints(kind: type, default: object) -> dict[str, Any]:
    hints = {}
    for name, hint in field_hints(kind).items():
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            nested = getattr(default, name, None)
            hints.update(_flat_hints(hint if nested is None else type(nested), nested))
        else:
            hints[_flag(name)] = hint
    return hints


def _respell(words: list[str], hints: dict[str, Any]) -> Iterator[str]:
    """Check each value, and write it the one way that tyro takes it."""
    lists: dict[str, list[str]] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("--") or word == "--help":
            yield word
            continue
        name, equals, attached = word[2:].partition("=")
        flag = _flag(name)
        if not equals and hints.get(flag.replace("--no-", "--", 1)) is bool and flag not in hints:
            yield flag
            continue
        if flag not in hints:
            near = difflib.get_close_matches(flag, hints, n=1)
            raise UserError(f"unknown flag {flag}; " + (f"did you mean {near[0]}?" if near else "see --help"))
        hint = hints[flag]
        values = [attached] if equals else []
        if hint is bool:
            if not values and words and words[0].lower() in ("true", "false"):
                values = [words.pop(0)]
            yield flag if not values or checked(flag, bool, values[0]) else "--no-" + flag[2:]
            continue
        # A list may be optional, and "None" then leaves it out.
        kinds = (
            typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
        )
        many = next((kind for kind in kinds if typing.get_origin(kind) in (list, tuple)), None)
        while words and not words[0].startswith("--") and (many or not values):
            values.append(words.pop(0))
        if not values:
            raise UserError(f"{flag} needs a value")
        if many and not (values == ["None"] and type(None) in kinds):
            joined = " ".join(values)
            if joined[:1] + joined[-1:] in ("[]", "()"):
                values = [item.strip(" '\"") for item in joined[1:-1].split(",") if item.strip()]
            item = typing.get_args(many)[0]
            numeric = (typing.get_args(item) or (item,))[0] in (int, float)
            values = " ".join(values).replace(",", " ").split() if numeric else values
            lists.setdefault(flag, []).extend(_spelled(flag, item, value) for value in values)
        else:
            yield f"{flag}={_spelled(flag, hint, values[0])}"
    for flag, values in lists.items():
        yield from (flag, *values)


def _spelled(flag: str, hint: Any, text: str) -> str:
    if text == "None" and type(None) in typing.get_args(hint):
        return text
    try:
        return str(checked(flag, hint, text))
    except UserError as refusal:
        try:
            return str(checked(flag, hint, float(text)))  # 1e6, for an integer
        except ValueError:
            raise refusal from None
