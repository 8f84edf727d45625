"""Each operator as ONNX nodes. No graph depends on its inputs' sizes, so one can serve them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from protocol import Inexpressible


@dataclass
class Input:
    """A tensor argument, as a graph may see it."""

    name: str
    dtype: Any
    rank: int


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def name(self, value: Any) -> str:
        """The name of an input, of a node's output, or of a new constant."""
        if isinstance(value, Input | str) or value is None:
            return value.name if isinstance(value, Input) else value or ""
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        return self.node("Constant", value=numpy_helper.from_array(array))

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [self.name(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return f"v{len(self.nodes) - 1}"


Builder = Callable[..., str]


def like(value: Any, input: Input) -> Any:
    """A number as a constant of `input`'s dtype."""
    return value if value is None or isinstance(value, Input) else np.array(value).astype(input.dtype)


def axes(dim: Any) -> Any:
    return dim if dim is None or isinstance(dim, list) else [dim]


def unary(kind: str) -> Builder:
    return lambda g, input: g.node(kind, input)


def binary(kind: str, **attributes: int) -> Builder:
    return lambda g, input, other: g.node(kind, input, like(other, input), **attributes)


def reduction(kind: str) -> Builder:
    return lambda g, input, dim, keepdim: g.node(kind, input, axes(dim), keepdims=keepdim)


def div(g: Graph, input: Input, other: Any, rounding_mode: str | None) -> str:
    if rounding_mode != (None if input.dtype.kind == "f" else "trunc"):
        raise Inexpressible("Div is the true division for floats, and truncates for integers")
    return g.node("Div", input, like(other, input))


def clamp(g: Graph, input: Input, min: Any, max: Any) -> str:
    if any(isinstance(limit, Input) and limit.rank for limit in [min, max]):
        raise Inexpressible("Clip takes one number for each limit")
    return g.node("Clip", input, like(min, input), like(max, input))


def narrow(g: Graph, input: Input, dim: int, start: int, length: int) -> str:
    end = start + length
    return g.node("Slice", input, [start], [end if start >= 0 or end < 0 or length == 0 else 2**62], [dim])


def arange(g: Graph, start: float, end: float, step: float, dtype: Any) -> str:
    if dtype is None:
        raise Inexpressible("Range takes its dtype from its operands")
    return g.node("Range", *(np.array(value).astype(dtype) for value in [start, end, step]))


def permute(g: Graph, input: Input, dims: list[int]) -> str:
    return g.node("Transpose", input, perm=[dim + input.rank * (dim < 0) for dim in dims] or None)


UNARY = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsInf IsNaN Log Mish Neg"
UNARY += " Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softsign Sqrt Tan Tanh"
BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "maximum": "Max", "minimum": "Min", "matmul": "MatMul"}
BINARY |= {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}

# Each builder's parameters after the graph are the arguments that it takes, under PyTorch's names.
OPS: dict[str, Builder] = {
    **{kind.lower(): unary(kind) for kind in UNARY.split()},
    **{op: binary(kind) for op, kind in BINARY.items()},
    **{op: reduction(kind) for op, kind in REDUCTIONS.items()},
    "arange": arange,
    "cat": lambda g, tensors, dim: g.node("Concat", *tensors, axis=dim),
    "clamp": clamp,
    "contiguous": unary("Identity"),
    "cumsum": lambda g, input, dim: g.node("CumSum", input, dim),
    "div": div,
    "elu": lambda g, input, alpha: g.node("Elu", input, alpha=float(alpha)),
    "gelu": lambda g, input, approximate: g.node("Gelu", input, approximate=approximate),
    "log_softmax": lambda g, input, dim: g.node("LogSoftmax", input, axis=dim),
    "narrow": narrow,
    "ne": lambda g, input, other: g.node("Not", g.node("Equal", input, like(other, input))),
    "nonzero": lambda g, input: g.node("Transpose", g.node("NonZero", input)),
    "permute": permute,
    "remainder": binary("Mod"),
    "reshape": lambda g, input, shape: g.node("Reshape", input, shape, allowzero=1),
    "scatter_add": lambda g, input, dim, index, src: g.node(
        "ScatterElements", input, index, src, axis=dim, reduction="add"
    ),
    "softmax": lambda g, input, dim: g.node("Softmax", input, axis=dim),
    "to": lambda g, input, dtype: g.node("Cast", input, to=helper.np_dtype_to_tensor_dtype(dtype)),
    "unsqueeze": lambda g, input, dim: g.node("Unsqueeze", input, [dim]),
    "where": lambda g, condition, input, other: g.node("Where", condition, input, like(other, input)),
}
