"""Turns the samples and error inputs of PyTorch's op_db into a case file, with PyTorch's answers.

python op_db.py OPCONFORM CASES    # the binary, and the file to write
"""

import collections
import json
import math
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db

Json = dict[str, Any]

DTYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
# PyTorch's own half-precision answers miss the bound in places. torch-cpu's expectations record those.
SAMPLED = [torch.float64, torch.float32, torch.int64, torch.int32, torch.uint8, torch.bool]
# So do its f32 answers for these, which are therefore worked out in f64.
APPROXIMATED = {"gelu"}
RENAMED = {
    "max.binary": "maximum",
    "min.binary": "minimum",
    "nn.functional.unfold": "im2col",
    "resize_": "resize",
    "resize_as_": "resize_as",
}
# The order of positional arguments, where it is not that of the rule's declarations.
CONVOLUTION = "input weight bias stride padding dilation groups"
TRANSPOSED = "input weight bias stride padding output_padding groups dilation"
POOL = "input kernel_size stride padding"
WINDOW = "kernel_size dilation padding stride"
POSITIONS = {
    **{f"avg_pool{n}d": f"{POOL} ceil_mode count_include_pad divisor_override" for n in "123"},
    **{f"conv{n}d": CONVOLUTION for n in "123"},
    **{f"conv_transpose{n}d": TRANSPOSED for n in "123"},
    **{f"max_pool{n}d": f"{POOL} dilation ceil_mode return_indices" for n in "123"},
    **dict.fromkeys(["mean", "nansum", "prod", "sum"], "input dim keepdim"),
    **dict.fromkeys(["std", "var"], "input dim unbiased keepdim"),
    **dict.fromkeys(["empty", "full", "ones", "zeros"], "size fill_value"),
    **dict.fromkeys(["softmax", "softmin", "log_softmax"], "input dim dtype"),
    "addmm": "input mat1 mat2",
    "addmv": "input mat vec",
    "arange": "start end step",
    "baddbmm": "input batch1 batch2",
    "batch_norm": "input running_mean running_var weight bias training momentum eps",
    "cdist": "x1 x2 p compute_mode",
    "chunk": "input chunks dim",
    "cross_entropy": "input target",
    "nll_loss": "input target",
    "div": "input other",
    "embedding": "weight input",
    "embedding_bag": "weight input",
    "eye": "n m",
    "fold": f"input output_size {WINDOW}",
    "full_like": "input fill_value",
    "im2col": f"input {WINDOW}",
    "instance_norm": "input running_mean running_var weight bias use_input_stats momentum eps",
    "interpolate": "input size scale_factor mode align_corners",
    "linspace": "start end steps",
    "masked_fill": "input mask value",
    "one_hot": "input num_classes",
    "pad": "input pad mode value",
    "pixel_shuffle": "input upscale_factor",
    "pixel_unshuffle": "input downscale_factor",
    "repeat_interleave": "input repeats dim",
    "roll": "input shifts dims",
    "scalar_tensor": "s",
    "scaled_dot_product_attention": "query key value",
    "scatter_reduce": "input dim index src reduce",
    "select_scatter": "input src dim index",
    "slice_scatter": "input src dim start end step",
    "split": "input split_size_or_sections dim",
    "topk": "input k dim largest sorted",
    "vector_norm": "input ord dim keepdim",
    "where": "input condition other",
}
# Arguments that the records lack, at the values with which they change nothing.
IDLE = {"as_tuple": False, "dropout_p": 0.0, "inplace": False, "sparse": False}
MIN_TRANSLATED = 0.95


class Untranslatable(Exception):
    """A sample that a case file cannot say."""


def number(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def spell(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if value.dtype not in DTYPES or value.layout != torch.strided:
            raise Untranslatable(f"a {value.dtype} or sparse tensor")
        if value.dim() > 16:
            raise Untranslatable("more than 16 dims")
        data = [number(item) for item in value.detach().flatten().tolist()]
        return {"dtype": DTYPES[value.dtype], "shape": list(value.shape), "data": data}
    if isinstance(value, torch.dtype) and value in DTYPES:
        return DTYPES[value]
    if isinstance(value, list | tuple):
        return [spell(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return number(value)
    raise Untranslatable(f"an argument of type {type(value).__name__}")


def is_idle(name: str, value: Any) -> bool:
    return value is None or (name in IDLE and IDLE[name] == value)


def arguments(op: str, known: list[str], sample: Any) -> Json:
    given = [sample.input, *sample.args]
    names = POSITIONS.get(op, " ".join(known)).split()
    if op == "arange" and len(given) == 1:
        names = ["end"]
    if op in {"expand", "view", "reshape", "permute"} and len(given) > 2:
        given = [given[0], given[1:]]
    if op in {"std", "var"} and len(given) == 2 and isinstance(given[1], bool):
        names = ["input", "unbiased"]
    if op == "as_strided" and sample.input.storage_offset():
        raise Untranslatable("an input that is part of a larger storage")
    if op == "meshgrid" and len(given) > 1:
        given = [given]
    if op == "to":
        given = [given[0], *(item for item in given[1:] if isinstance(item, torch.dtype | torch.Tensor))]
    if len(given) > len(names):
        raise Untranslatable("more positional arguments than the operator has")
    args = dict(zip(names, given, strict=False)) | sample.kwargs
    args.pop("device", None)
    args = {name: value for name, value in args.items() if name in known or not is_idle(name, value)}
    if op == "to" and not isinstance(args.get("dtype"), torch.dtype):
        other = args.get("dtype", args.pop("other", None))
        args["dtype"] = other.dtype if isinstance(other, torch.Tensor) else sample.input.dtype
    if op in {"linspace", "narrow"}:
        # PyTorch reads a 0-d tensor here as its number.
        ends = {name: args[name] for name in ["start", "end"] if isinstance(args.get(name), torch.Tensor)}
        args |= {name: end.item() for name, end in ends.items() if end.dim() == 0}
    if op == "interpolate" and args.get("recompute_scale_factor", False) is None:
        del args["recompute_scale_factor"]
    if "unbiased" in args:
        args["correction"] = int(args.pop("unbiased"))
    if args.get("correction", 1) is None:
        del args["correction"]
    # These say nothing about the result's values.
    for name in ["memory_format", "requires_grad", "copy", "non_blocking", "momentum", "layout", "compute_mode"]:
        args.pop(name, None)
    if op == "repeat_interleave":
        args.pop("output_size", None)
    return {name: spell(value) for name, value in args.items()}


def outputs(op: str, info: Any, sample: Any) -> Any:
    result = info(sample.input, *sample.args, **sample.kwargs)
    if op == "cdist":
        # Its other modes are documented approximations.
        result = torch.cdist(sample.input, *sample.args[:2], compute_mode="donot_use_mm_for_euclid_dist")
    if op in APPROXIMATED and result.dtype == torch.float32:
        result = info(sample.input.double(), *sample.args, **sample.kwargs).float()
    spelled = spell([torch.as_tensor(item) for item in (result if isinstance(result, tuple | list) else [result])])
    if op.startswith(("resize", "empty")):
        del spelled[0]["data"]
    return spelled


def samples(info: Any) -> Iterator[tuple[Any, bool]]:
    """Each sample, and whether it must be refused."""
    for dtype in SAMPLED:
        if dtype in info.supported_dtypes("cpu"):
            yield from ((sample, False) for sample in info.sample_inputs("cpu", dtype))
    if info.error_inputs_func:
        yield from ((error.sample_input, True) for error in info.error_inputs("cpu"))


def opconform(*args: str, lines: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.argv[1], *args], input=lines, capture_output=True, text=True, check=False)


def well_formed(lines: list[str], left_out: collections.Counter[str]) -> Iterator[str]:
    """The lines that opconform can read. It names the first one that it cannot."""
    check = ["replay", "/dev/stdin", "--backend", "reference", "--max-elements", "0"]
    while bad := re.match(r"error: /dev/stdin:(\d+): (.*)", opconform(*check, lines="".join(lines)).stderr):
        left_out[bad[2]] += 1
        yield from lines[: int(bad[1]) - 1]
        lines = lines[int(bad[1]) :]
    yield from lines


def main() -> None:
    torch.manual_seed(0)
    listing = opconform("list", "--format", "json").stdout.splitlines()
    ours = {entry["op"]: entry["args"] for entry in map(json.loads, listing)}
    left_out: collections.Counter[str] = collections.Counter()
    written, covered = 0, set()
    with open(sys.argv[2], "w") as cases:
        for info in op_db:
            name = info.name.removeprefix("nn.functional.").removeprefix("linalg.")
            op = RENAMED.get(f"{name}.{info.variant_test_name}", RENAMED.get(info.name, name))
            lines = []
            for sample, refused in samples(info) if op in ours else []:
                try:
                    args = arguments(op, ours[op], sample)
                    expect = "error" if refused else outputs(op, info, sample)
                    lines.append(json.dumps({"op": op, "args": args, "expect": expect}) + "\n")
                except Untranslatable as why:
                    left_out[f"`{op}`: {why}"] += 1
            for line in well_formed(lines, left_out) if lines else []:
                cases.write(line)
                written += 1
                covered.add(op)
    total = written + left_out.total()
    print(f"Translated {written} of {total} samples ({written / total:.1%}), for {len(covered)} operators.")
    print(f"op_db has no entry for: {', '.join(sorted(set(ours) - covered))}")
    for reason, count in left_out.most_common():
        print(f"{count:6}  {reason}")
    if written < MIN_TRANSLATED * total:
        sys.exit("too few samples were translated")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
