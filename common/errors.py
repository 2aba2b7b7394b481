"""Mistakes that a user can put right, and how a script reports them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

from pydantic import ValidationError

INTERRUPTED_STATUS = 130


class UserError(ValueError):
    """Bad input. The message is one line that names the cause."""


@contextmanager
def reported() -> Iterator[None]:
    """Wrap a script's entry point: bad input ends it with one line and no traceback."""
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        sys.exit(1)
    except (UserError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).splitlines()))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Round the imports of an optional feature, so that a missing package gets the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        # By name, since `pip install '.[extra]'` needs a checkout, and swaps a linked install for a copy.
        packages = " ".join(_packages_of(extra)) or error.name
        raise UserError(f"this needs {error.name}; run: pip install {packages}") from None


def _packages_of(extra: str) -> list[str]:
    """None are known on a robot, which has Tiller's sources without their metadata."""
    found = metadata.distributions(name="tiller-rl")
    lines = (line.partition(";") for it in found for line in it.requires or ())
    return list(dict.fromkeys(f'"{wanted.strip()}"' for wanted, _, when in lines if f'"{extra}"' in when))


@contextmanager
def located(where: object) -> Iterator[None]:
    """Say where any bad input in the block was found: in a file, or in a part of one."""
    try:
        yield
    except ValidationError as error:
        raise UserError(f"{where}: {describe(error)}") from None
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def describe(error: ValidationError) -> str:
    """Every failed field and why, on one line."""
    causes = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        cause = "unknown key" if problem["type"] == "extra_forbidden" else cause[0].lower() + cause[1:]
        causes.append(f"{field}: {cause}" if field else cause)
    return "; ".join(causes)
