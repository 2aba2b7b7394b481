"""The processor's kernels, compiled from the same source for an NVIDIA GPU.

A kernel is given one environment, as a batch of one, in a block of its own. Where it has `each` loops, the
block is a warp: its lanes share out their turns, and do everything else in step. Otherwise it is one thread.
"""

import ast
import hashlib
import importlib
import inspect
import math
import re
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.misc.appdirs import user_cache_dir

from tiller.common.files import write_text
from tiller.envs.core import elementwise
from tiller.envs.core.jit import SOURCES_DIGEST

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 looks for it, and NumPy 2.5 has dropped it
cuda: Any = importlib.import_module("numba.cuda")

WARP = 32
device: Any = cuda.jit(device=True)

# An argument's dtype and rank, or a tuple of them. The first axis is the environment's, or of one for all.
Layout = Any


@device  # type: ignore[untyped-decorator]
def _lower(least: Any, index: Any, value: Any) -> None:
    least[index] = min(least[index], value)


@device  # type: ignore[untyped-decorator]
def _argmin(values: Any) -> int:
    best = 0
    for k in range(1, len(values)):
        best = k if values[k] < values[best] else best
    return best


def _module(name: str, members: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module


# What differs on a GPU: `elementwise`, NumPy's functions of one number, and rounding to integers.
_NUMPY = {name: getattr(math, name) for name in ("sqrt", "exp", "cos", "sin", "floor")}
_NUMPY |= {"abs": abs, "minimum": min, "maximum": max, "argmin": _argmin}
_ROUNDINGS = {
    "floor": device(lambda value: np.int64(math.floor(value))),
    "ceil": device(lambda value: np.int64(math.ceil(value))),
}
_STAND_INS: dict[Any, Any] = {
    np: _module("numpy_on_gpu", vars(np) | _NUMPY),
    math: _module("math_on_gpu", vars(math) | _ROUNDINGS),
    elementwise.each: device(lambda count: range(cuda.threadIdx.x, count, WARP)),
    elementwise.each_row: device(lambda count: range(count)),
    elementwise.where: device(lambda condition, chosen, other: chosen if condition else other),
    elementwise.scalars: device(lambda values: values),
    elementwise.lower: _lower,
    elementwise.lower_at: device(lambda least, index, value: cuda.atomic.min(least, index, value)),
}


class _Barriers(ast.NodeTransformer):
    """The lanes meet before and after each shared loop."""

    found = False

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        if not ast.unparse(node.iter).startswith("each("):
            return node
        self.found = True
        return [*ast.parse("cuda.syncwarp()").body, node, *ast.parse("cuda.syncwarp()").body]


@cache
def _translated(function: FunctionType) -> tuple[Any, bool]:
    """A function for the GPU, and whether it or anything that it calls has an `each` loop."""
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(function)))
    tree.body[0].decorator_list, barriers = [], _Barriers()
    names = {"cuda": cuda, **function.__globals__}
    exec(compile(ast.fix_missing_locations(barriers.visit(tree)), function.__name__, "exec"), names)
    shared, used = barriers.found, function.__code__.co_names

    def stand_in(value: Any) -> Any:
        nonlocal shared
        value = getattr(value, "py_func", value)
        if not isinstance(value, FunctionType | ModuleType):
            return value
        if value in _STAND_INS:
            return _STAND_INS[value]
        if isinstance(value, ModuleType):
            members = {name: stand_in(it) for name, it in vars(value).items() if name in used}
            return _module(f"{value.__name__}_in_{function.__name__}", members)
        callee, has_each = _translated(value)
        shared |= has_each
        return callee

    own = names[function.__name__]
    loaded = {node.id for line in tree.body[0].body for node in ast.walk(line) if isinstance(node, ast.Name)}
    names |= {name: stand_in(names[name]) for name in loaded & set(used) & function.__globals__.keys()}
    return device(own), shared


def _share_of(name: str, layout: Layout) -> str:
    """Source for one environment's share of an argument. A GPU function may not return a view."""
    if isinstance(layout[0], np.dtype):
        return f"{name}[min(cuda.blockIdx.x, len({name}) - 1)]"
    return "(" + "".join(_share_of(f"{name}[{k}]", it) + ", " for k, it in enumerate(layout)) + ")"


def _type_of(layout: Layout) -> Any:
    if isinstance(layout[0], np.dtype):
        return numba.types.Array(numba.from_dtype(layout[0]), layout[1], "C")
    return numba.types.Tuple([_type_of(it) for it in layout])


def assembly(kernel: Callable[..., Any], layout: Layout, capability: tuple[int, int]) -> tuple[str, str, int]:
    """A kernel as PTX, which is kept on disk. Also the name of its entry, and the threads of its block."""
    function: Any = getattr(kernel, "py_func", kernel)
    body, shared = _translated(function)
    key = hashlib.sha256(repr((SOURCES_DIGEST, function.__module__, layout, capability)).encode())
    folder = Path(numba.config.CACHE_DIR or user_cache_dir("numba"), "tiller")
    path = folder / f"{function.__name__}-{key.hexdigest()[:32]}.ptx"
    if not path.exists():
        names = {"cuda": cuda, "body": body, "__name__": __name__}
        exec(f"def entry(arguments): body{_share_of('arguments', layout)}", names)
        folder.mkdir(parents=True, exist_ok=True)
        write_text(path, cuda.compile_ptx(names["entry"], (_type_of(layout),), cc=capability)[0])
    text = path.read_text()
    return text, re.findall(r"\.entry (\S+)\(", text)[0], WARP if shared else 1
