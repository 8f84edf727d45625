"""Each operator as a line of PyTorch."""

from typing import Any

DTYPES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
# Operators that `torch` has too, but whose public form is the one in `torch.nn.functional`.
FUNCTIONAL = {
    *["batch_norm", "binary_cross_entropy_with_logits", "celu", "embedding", "embedding_bag", "group_norm"],
    *["instance_norm", "kl_div", "layer_norm", "log_softmax", "max_pool1d", "max_pool2d", "max_pool3d", "relu"],
    *["rms_norm", "selu", "softmax", "threshold"],
}
METHODS = {"contiguous", "expand", "is_same_size", "repeat", "to", "unfold", "view"}
# Operators under another name, or with no function in `torch`, or none that takes a list with holes.
ELSEWHERE = {
    "im2col": "F.unfold",
    "index": "torch.ops.aten.index",
    "resize": "torch.ops.aten.resize",
    "resize_as": "torch.ops.aten.resize_as",
    "set": "torch.ops.aten.set.source_Tensor",
    "slice": "torch.ops.aten.slice",
    "vector_norm": "torch.linalg.vector_norm",
}
# Activations whose in-place form is an argument.
INPLACE_ARGUMENT = {
    *["celu", "elu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish", "relu6", "selu", "silu"],
    "threshold",
}
# Operators that PyTorch lacks, as formulas in `x`: the input, in f32 if it is half precision.
ROPE = (
    "(lambda a, b, c, s: torch.{join}([a * c - b * s, b * c + a * s], -1).reshape(x.shape))"
    "(*{pairs}, *(t[..., :x.shape[{time}], :].unsqueeze({heads}) for t in [cos, sin]))"
)
FORMULAS = {
    "affine": "x * mul + add",
    "rope": ROPE.format(join="cat", pairs="x.tensor_split(2, -1)", time=2, heads=-3),
    "rope_i": ROPE.format(join="stack", pairs="[x[..., 0::2], x[..., 1::2]]", time=2, heads=-3),
    "rope_thd": ROPE.format(join="cat", pairs="x.tensor_split(2, -1)", time=1, heads=-2),
    "swiglu": "(lambda a, b: F.silu(a) * b)(*x.tensor_split(2, -1))",
}
# Arguments that are passed by position, in this order. The others go by name.
POSITIONAL = ["condition", "input", "tensors", "other", "exponent"]
# Operators that return a tuple, even of one tensor.
LISTS = {"chunk", "meshgrid", "split", "unbind"}
# Where `dim=None` has to be said: beside `keepdim` or `out`.
EXPLICIT_DIM = {"sum", "nansum", "mean", "argmax", "argmin", "any", "all"}


def literal(value: Any) -> str:
    """Source for an argument. A tensor is a variable."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, dict):
        return repr(value)
    if "dtype" in value:
        return f"torch.{DTYPES[value['dtype']]}"
    return f"float({value['float']!r})" if "float" in value else str(value["tensor"])


def function(op: str, torch: Any) -> str | None:
    """The name by which an operator is called, if PyTorch has it."""
    if op in ELSEWHERE:
        return ELSEWHERE[op]
    if op not in FUNCTIONAL and hasattr(torch, op):
        return f"torch.{op}"
    return f"F.{op}" if hasattr(torch.nn.functional, op) else None


def named(op: str, args: dict[str, Any]) -> dict[str, str]:
    """Source for each argument that the call spells out."""
    given = {name: literal(value) for name, value in args.items() if value is not None or name.startswith("running_")}
    if op in EXPLICIT_DIM and "dim" not in given and (args["keepdim"] or "out" in args):
        given["dim"] = "None"
    elif "dim" not in given and args.get("keepdim") is False:
        del given["keepdim"]
    for name, default in [("alpha", "1"), ("decimals", "0")]:
        if given.get(name) == default and op in {"add", "sub", "round"}:
            del given[name]
    if op == "interpolate" and given.get("align_corners") == "False" and "nearest" in args["mode"]:
        del given["align_corners"]
    if op in {"argmax", "max", "min", "sort"} and isinstance(args["dim"], list):
        given["dim"] = literal(args["dim"][0])
    if len(args.get("out", [])) == 1:
        given["out"] = literal(args["out"][0])
    return given


def source(op: str, variant: str, args: dict[str, Any], torch: Any) -> str | None:
    """The expression that makes a call, if PyTorch has the operator."""
    given = named(op, args)
    if op in FORMULAS:
        x = given.pop("input")
        wide = f"{x}.to(torch.promote_types({x}.dtype, torch.float32))"
        return (
            f"(lambda {', '.join(['x', *given])}: {FORMULAS[op]})({', '.join([wide, *given.values()])}).to({x}.dtype)"
        )
    if op == "copy":
        return f"{given['input']}{'' if variant == 'in_place' else '.clone()'}.copy_({given['src']})"
    words = [given.pop(name) for name in POSITIONAL if name in given]
    words += [f"{name}={text}" for name, text in given.items()]
    suffix = "_" if variant == "in_place" else ""
    if op == "index_put" and None in args["indices"]:
        return f"torch.ops.aten.index_put{suffix}({', '.join(words)})"
    if suffix and op in INPLACE_ARGUMENT:
        return f"F.{op}({', '.join(words)}, inplace=True)"
    if suffix or op in METHODS:
        return f"{words[0]}.{op}{suffix}({', '.join(words[1:])})"
    name = function(op, torch)
    return name and f"{name}({', '.join(words)})"
