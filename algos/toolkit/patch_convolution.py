"""A convolution of bytes whose patches do not overlap, compiled for the processor.

torch must first turn every image into floats, and its kernels suit many channels, where an image has few.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from tiller.envs.core.arrays import Array

Kernel = Callable[..., None]
# Kernels read and write floats as their bits. A bfloat16 is the upper half of a float32.
BITS = {torch.float32: (torch.uint32, 0), torch.bfloat16: (torch.uint16, 16)}
# Floats that can be summed at once, with registers left for the factors. More would spill to memory.
SUMS_IN_REGISTERS = 384 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 80


class PatchConvolution(torch.autograd.Function):
    """With a ReLU. Images are count x height x width x channels, and so are the maps, of `dtype`."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Tensor:
        filters, channels, patch_height, patch_width = weight.shape
        count, height, width, _ = images.shape
        rows, columns = height // patch_height, width // patch_width
        convolve, context.correlate = _kernels(columns, patch_width * channels, filters, BITS[dtype][1])
        context.shape = patch_height, patch_width, channels, filters
        lines = images.contiguous().view(count, height, width * channels)
        maps = torch.empty(count, rows, columns, filters, dtype=dtype)
        taps = weight.detach().permute(2, 3, 1, 0).reshape(patch_height, -1).contiguous()
        convolve(lines.numpy(), taps.numpy(), bias.detach().repeat(columns).numpy(), _bits(maps))
        context.save_for_backward(lines, maps)
        return maps

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor, None]:
        lines, maps = context.saved_tensors
        taps, biases = torch.zeros(context.shape), torch.zeros(maps.shape[2:])
        context.correlate(
            lines.numpy(), taps.flatten(1).numpy(), biases.view(-1).numpy(), _bits(maps), _bits(gradients[0])
        )
        return None, taps.permute(3, 2, 0, 1).contiguous(), biases.sum(0), None


def _bits(maps: Tensor) -> Array:
    return maps.detach().contiguous().view(BITS[maps.dtype][0]).flatten(2).numpy()


@cache
def _kernels(columns: int, span: int, filters: int, shift: int) -> tuple[Kernel, Kernel]:
    """For lines of `columns` patches, each `span` bytes wide. Known sizes let the sums stay in registers."""
    rounding = np.uint32((1 << shift) >> 1)

    @numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
    def convolve(lines: Array, taps: Array, biases: Array, maps: Array) -> None:
        pixels, sums = np.empty((len(taps), lines.shape[2]), np.float32), np.empty_like(biases)
        signed = sums.view(np.int32)
        for image in range(len(maps)):
            for row in range(maps.shape[1]):
                _read_band(lines[image, row * len(taps) :], pixels)
                for k in range(len(sums)):
                    sums[k] = biases[k]
                for line in range(len(taps)):
                    _add_products(sums, pixels[line], taps[line], span, 1, columns, span, filters)
                rectified = maps[image, row]
                for k in range(len(sums)):
                    rectified[k] = np.uint32(np.uint32(max(signed[k], np.int32(0))) + rounding) >> shift

    @numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
    def correlate(lines: Array, taps: Array, biases: Array, maps: Array, gradients: Array) -> None:
        pixels, passed = np.empty((len(taps), lines.shape[2]), np.float32), np.empty_like(biases)
        bits = passed.view(np.uint32)
        for image in range(len(maps)):
            for row in range(maps.shape[1]):
                _read_band(lines[image, row * len(taps) :], pixels)
                rectified, gradient = maps[image, row], gradients[image, row]
                for k in range(len(bits)):
                    bits[k] = np.uint32(np.uint32(gradient[k]) << shift) * np.uint32(rectified[k] != 0)
                for k in range(len(bits)):
                    biases[k] += passed[k]
                for line in range(len(taps)):
                    _add_products(taps[line], pixels[line], passed, columns, span, span, 1, filters)

    return convolve, correlate


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _read_band(lines: Array, pixels: Array) -> None:
    source, band = lines.reshape(-1), pixels.reshape(-1)
    for k in range(len(band)):
        band[k] = source[k]


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _add_products(
    _: Any,
    sums: Any,
    scalars: Any,
    vectors: Any,
    terms: Any,
    term_step: Any,
    rows: Any,
    row_step: Any,
    width: Any,
) -> Any:
    """sums[row] += scalars[term * term_step + row * row_step] * vectors[term], for each term and row.

    `sums` and `vectors` are flat, with `width` floats to a row. Numba does not vectorise so short a loop.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = width.literal_value
        vector, lane = ir.VectorType(ir.FloatType(), lanes), ir.IntType(32)
        sum_data, scalar_data, vector_data = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], values, strict=False)
        )

        def vector_at(data: Any, index: int) -> Any:
            return builder.bitcast(builder.gep(data, [lane(index * lanes)]), vector.as_pointer())

        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32"
        )
        count = rows.literal_value
        for block in np.array_split(range(count), min(math.ceil(count * lanes / SUMS_IN_REGISTERS), count)):
            places = {row: vector_at(sum_data, row) for row in block.tolist()}
            totals = {row: builder.load(place, align=4, typ=vector) for row, place in places.items()}
            for term in range(terms.literal_value):
                factor = builder.load(vector_at(vector_data, term), align=4, typ=vector)
                for row, total in totals.items():
                    index = term * term_step.literal_value + row * row_step.literal_value
                    scalar = builder.load(builder.gep(scalar_data, [lane(index)]))
                    alone = builder.insert_element(vector(None), scalar, lane(0))
                    spread = builder.shuffle_vector(alone, alone, ir.VectorType(lane, lanes)(None))
                    totals[row] = builder.call(fused, [spread, factor, total])
            for row, place in places.items():
                builder.store(totals[row], place, align=4)

    return numba.void(sums, scalars, vectors, terms, term_step, rows, row_step, width), generate
