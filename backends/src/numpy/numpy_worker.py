"""Serves NumPy to opconform. To test a library of your own, copy this file and protocol.py."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from protocol import Inexpressible, Json, Worker, serve

DTYPES = {"bool": "?", "u8": "u1", "u32": "u4", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}
DTYPES |= {"f16": "f2", "f32": "f4", "f64": "f8"}
NAMES = {np.dtype(code): name for name, code in DTYPES.items()}


def narrow(input: Any, dim: int, start: int, length: int) -> Any:
    return np.moveaxis(np.moveaxis(input, dim, 0)[start:][:length], 0, dim)


def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Any:
    result, places = input.copy(), list(np.indices(index.shape))
    values = src[tuple(places)]
    places[dim] = index
    np.add.at(result, tuple(places), values)
    return result


# Each function's parameters are the arguments that it takes, under PyTorch's names.
OPS: dict[str, Callable[..., Any]] = {
    "abs": lambda input: np.abs(input),
    "add": lambda input, other: input + other,
    "arange": lambda start, end, step, dtype: np.arange(start, end, step, dtype=dtype),
    "clamp": lambda input, min, max: np.clip(input, min, max),
    "contiguous": lambda input: np.asarray(input, order="C"),
    "cumsum": lambda input, dim: np.cumsum(input, dim, dtype=input.dtype),
    "exp": lambda input: np.exp(input),
    "expand": lambda input, size: np.broadcast_to(input, size),
    "floor_divide": lambda input, other: input // other,
    "matmul": lambda input, other: input @ other,
    "mul": lambda input, other: input * other,
    "narrow": narrow,
    "ne": lambda input, other: input != other,
    "nonzero": lambda input: np.argwhere(input),
    "permute": lambda input, dims: input.transpose(dims),
    "remainder": lambda input, other: input % other,
    "reshape": lambda input, shape: input.reshape(shape),
    "scatter_add": scatter_add,
    "squeeze": lambda input, dim: np.squeeze(input, tuple(dim) if isinstance(dim, list) else dim),
    "sub": lambda input, other: input - other,
    "to": lambda input, dtype: input.astype(dtype),
}


class NumPy(Worker):
    def greeting(self) -> Json:
        library = {"name": "NumPy", "version": np.__version__, "device": "cpu"}
        return {"library": library, "conventions": {"no_promotion": True}}

    def about(self, tensor: Any) -> Json:
        owner = tensor
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        return {"dtype": NAMES[tensor.dtype], "shape": tensor.shape, "storage": owner.ctypes.data}

    def value(self, value: Any) -> Any:
        """An argument as NumPy takes it."""
        match value:
            case list():
                return [self.value(item) for item in value]
            case {"tensor": number}:
                return self.tensors[number]
            case {"float": text}:
                return float(text)
            case {"dtype": name} if name not in DTYPES:
                raise Inexpressible(f"NumPy has no {name} dtype")
            case {"dtype": name}:
                return np.dtype(DTYPES[name])
        return value

    def arguments(self, function: Callable[..., Any], request: Json) -> Json:
        """The arguments that `function` takes. If the call needs another, the case is skipped."""
        taken = inspect.signature(function).parameters
        for name in set(request["needed"]) - set(taken):
            raise Inexpressible(f"the adapter does not take `{name}`")
        return {name: self.value(value) for name, value in request["args"].items() if name in taken}

    def upload(self, request: Json) -> Json:
        dtype = self.value({"dtype": request["dtype"]})
        return self.hold([np.frombuffer(request["data"], dtype).reshape(request["shape"]).copy()])

    def download(self, request: Json) -> Json:
        return {"data": self.tensors[request["tensor"]].tobytes()}

    def call(self, request: Json) -> Json:
        if request["op"] not in OPS:
            raise NotImplementedError
        function = OPS[request["op"]]
        return self.hold([np.asarray(function(**self.arguments(function, request)))])


if __name__ == "__main__":
    serve(NumPy)
