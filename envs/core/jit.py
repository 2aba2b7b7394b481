"""The one decorator for compiled kernels."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from tiller.envs.core import elementwise
from tiller.envs.core.angles import wrapped

Function = TypeVar("Function", bound=Callable[..., Any])

# Fast math, less the assumptions that NaN and infinity never occur: lidars return both.
_SETTINGS: dict[str, Any] = {
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
    # Kernels allocate nothing, so they need no reference counts, which cost more than the arithmetic.
    "_nrt": False,
    # A callee left apart is rounded one way in the process that compiles it, and another from the cache.
    "forceinline": True,
}
SOURCES_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing: no new arrays, array expressions or slice copies."""
    compiled = numba.njit(function, cache=True, nogil=True, **_SETTINGS)
    if not numba.config.DISABLE_JIT:
        # Numba stamps a cache with the function's own file, and so misses an edit to a callee elsewhere.
        index = compiled._cache._cache_file
        index._source_stamp = index._source_stamp, SOURCES_DIGEST
    return cast(Function, compiled)


def share(*functions: Callable[..., Any]) -> None:
    """Let kernels call plain functions, which stay plain for a vehicle that has no Numba."""
    for function in functions:
        register_jitable(**_SETTINGS)(function)


share(wrapped)


def _lower(least: Any, index: Any, value: Any) -> None:
    least[index] = min(least[index], value)


def _compile_as(plain: Callable[..., Any], compiled: Callable[..., Any]) -> None:
    overload(plain, jit_options=_SETTINGS, strict=False)(lambda *_: compiled)


# The kernels' side of `elementwise`.
for _plain, _compiled in (
    (elementwise.each, lambda count: range(count)),
    (elementwise.each_row, lambda count: range(count)),
    (elementwise.where, lambda condition, chosen, other: chosen if condition else other),
    (elementwise.scalars, lambda values: values),
    (elementwise.lower, _lower),
    (elementwise.lower_at, _lower),
):
    _compile_as(_plain, _compiled)


def share_module(*modules: ModuleType) -> None:
    """`share` every function that these modules define."""
    for module in modules:
        functions = inspect.getmembers(module, inspect.isfunction)
        share(*(function for _, function in functions if function.__module__ == module.__name__))


@cache
def announce_compiling() -> None:
    """Have the first compilation say what the wait is for. Scripts call this; a library stays silent."""

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                print("Compiling the simulator; later starts use the cache", file=sys.stderr)
            self.announced = True

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())
