"""Serves PyTorch to opconform. docs/protocol.md specifies the messages.

Each call is first written as a line of Python and then evaluated, so that a reproduction can
print the very line that ran.
"""

import ctypes
import functools
import sys
from types import CodeType
from typing import Any

from protocol import Json, Worker, is_programming_error, serve
from torch_calls import DTYPES, LISTS, source

CONVENTIONS = {
    "through_i64": ["u32"],
    "indices_through_i64": ["u8", "i8", "i16"],
    "views": True,
    "in_place": True,
    "out": True,
    "resizes_out": True,
    "gradients": True,
}

# A fixed count splits the work of a large call the same way on every machine.
THREAD_COUNT = 2
# Beside ATen's own instruction set, these features decide which kernels oneDNN runs.
CPU_FEATURES = {"avx512_bf16": "avx512bf16", "avx512_fp16": "avx512fp16", "amx_tile": "amx"}


def backward_source(seeds: list[list[str]], leaves: list[str]) -> str:
    outputs, gradients = (", ".join(names) for names in zip(*seeds, strict=True))
    return f"torch.autograd.grad([{outputs}], [{', '.join(leaves)}], [{gradients}], allow_unused=True)"


@functools.lru_cache(maxsize=4096)
def compiled(expression: str) -> CodeType:
    return compile(expression, "<call>", "eval")


def number(value: Any) -> str:
    return f"float({value!r})" if isinstance(value, str) else repr(value)


def statement(line: Json, device: str, torch: Any) -> str:
    """One line of a reproduction."""
    kind = line["do"]
    if kind == "upload":
        data = [number(value) for value in line["data"]]
        values = f"[{data[0]}] * {len(data)}" if len(data) > 16 and len(set(data)) == 1 else f"[{', '.join(data)}]"
        where = "" if device == "cpu" or line["on_host"] else f", device={device!r}"
        tensor = f"torch.tensor({values}, dtype=torch.{DTYPES[line['dtype']]}{where}).reshape({line['shape']})"
        return f"{line['name']} = {tensor}{'.requires_grad_()' if line['tracked'] else ''}"
    if kind in {"call", "refuses"}:
        call = source(line["call"]["op"], line["call"]["variant"], line["call"]["args"], torch)
        if kind == "call":
            names = ", ".join(line["results"])
            return f"[{names}] = {call}" if line["call"]["op"] in LISTS else f"{names or '_'} = {call}"
        return (
            f"try:\n    {call}\nexcept Exception as error:\n    if 'INTERNAL ASSERT' in str(error):\n        raise\n"
            + ("else:\n    raise AssertionError('an invalid call was accepted')")
        )
    if kind == "backward":
        return f"[{', '.join(line['results'])}] = {backward_source(line['seeds'], line['leaves'])}"
    if kind == "has_meta":
        got = f"({line['name']}.dtype, list({line['name']}.shape))"
        return f"assert {got} == (torch.{DTYPES[line['dtype']]}, {line['shape']}), f'wrong dtype or shape: {{{got}}}'"
    got = " + ".join(f"{name}.flatten()[{position}].item()" for name, position in line["terms"])
    if kind == "equals":
        holds = f"repr(got) == repr({number(line['value'])})"
    else:
        holds = f"{number(line['lo'])} <= got <= {number(line['hi'])}{' or got != got' if line['nan'] else ''}"
    return f"got = {got}\nassert {holds}, f'wrong value: {{got}}'"


def find_common_device(variables: Json) -> set[str]:
    """Returns the type of device that all of the tensors are on, or nothing if they differ."""
    devices = {tensor.device.type for tensor in variables.values()}
    return devices if len(devices) == 1 else set()


class PyTorch(Worker):
    def __init__(self, device: str) -> None:
        super().__init__()
        import torch

        if device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"PyTorch {torch.__version__} sees no CUDA device")
        torch.set_num_threads(THREAD_COUNT)
        # tf32 is a setting, not the meaning of f32.
        torch.backends.cudnn.allow_tf32 = False
        self.torch: Any = torch
        self.device = device
        self.dtypes = {short: getattr(torch, name) for short, name in DTYPES.items()}
        self.names = {dtype: short for short, dtype in self.dtypes.items()}
        self.scope = {"torch": torch, "F": torch.nn.functional}

    def describe_device(self) -> str:
        """Returns the device, with the processor features by which PyTorch picks its CPU kernels."""
        if self.device != "cpu":
            return self.device
        features = [self.torch.backends.cpu.get_cpu_capability().lower()]
        if features == ["avx512"]:
            capabilities: Json = getattr(self.torch.cpu, "get_capabilities", dict)()
            features += [feature for key, feature in CPU_FEATURES.items() if capabilities.get(key)]
        return f"cpu with {', '.join(features)}"

    def greeting(self) -> Json:
        library = {"name": "PyTorch", "version": str(self.torch.__version__), "device": self.describe_device()}
        return {"library": library, "conventions": {**CONVENTIONS, "host_indices": self.device != "cpu"}}

    def about(self, tensor: Any) -> Json:
        return {
            "dtype": self.names[tensor.dtype],
            # PyTorch lets some invalid calls give a negative size.
            "shape": [size % 2**64 for size in tensor.shape],
            "strides": tensor.stride(),
            "offset": tensor.storage_offset(),
            "storage": tensor.untyped_storage().data_ptr(),
        }

    def evaluate(self, expression: str, variables: Json) -> Json:
        scope = self.scope
        if self.device == "cpu":
            result = eval(compiled(expression), scope, variables)
        else:
            with self.torch.device(self.device):
                result = eval(compiled(expression), scope, variables)
            self.torch.cuda.synchronize()
        if isinstance(result, bool):
            return self.hold([self.torch.tensor(result)])
        results = result if isinstance(result, tuple | list) else [result]
        # A view of an operand that was left on the host stays there.
        devices = {self.device} if self.device == "cpu" else {self.device, *find_common_device(variables)}
        for tensor in results:
            if isinstance(tensor, self.torch.Tensor) and tensor.device.type not in devices:
                message = f"the result is on the device {tensor.device}, expected {self.device}"
                return {"error": {"kind": "panic", "message": message}}
        return self.hold(results)

    def variable(self, number: int, variables: Json) -> str:
        name = f"t{len(variables)}"
        variables[name] = self.tensors[number]
        return name

    def named(self, value: Any, variables: Json) -> Any:
        """An argument with a variable in place of each tensor's number."""
        if isinstance(value, list):
            return [self.named(item, variables) for item in value]
        if isinstance(value, dict) and "tensor" in value:
            return {"tensor": self.variable(value["tensor"], variables)}
        return value

    def upload(self, request: Json) -> Json:
        tensor = self.torch.empty(request["shape"], dtype=self.dtypes[request["dtype"]])
        ctypes.memmove(tensor.data_ptr(), request["data"], request["bytes"])
        return self.hold([tensor if request["on_host"] or self.device == "cpu" else tensor.to(self.device)])

    def download(self, request: Json) -> Json:
        tensor = self.tensors[request["tensor"]]
        # Only a dense tensor on the host, with memory of its own and no pending negation, can be read by address.
        if not (tensor.is_cpu and tensor.is_contiguous() and tensor.data_ptr()) or tensor.is_neg():
            tensor = self.torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
        data = bytes((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))
        return {"data": data}

    def call(self, request: Json) -> Json:
        variables: Json = {}
        args = {name: self.named(value, variables) for name, value in request["args"].items()}
        expression = source(request["op"], request["variant"], args, self.torch)
        return self.evaluate(expression, variables) if expression else {"error": {"kind": "not_implemented"}}

    def track(self, request: Json) -> Json:
        return self.hold([self.tensors[request["tensor"]].requires_grad_()])

    def backward(self, request: Json) -> Json:
        variables: Json = {}
        attached = [seed for seed in request["seeds"] if self.tensors[seed[0]].requires_grad]
        if not attached:
            return self.hold([None] * len(request["leaves"]))
        seeds = [[self.variable(number, variables) for number in seed] for seed in attached]
        leaves = [self.variable(number, variables) for number in request["leaves"]]
        return self.evaluate(backward_source(seeds, leaves), variables)

    def reproduce(self, request: Json) -> Json:
        body = "\n".join(statement(line, self.device, self.torch) for line in request["lines"])
        imports = "import torch\n" + ("import torch.nn.functional as F\n" if "F." in body else "")
        if self.device == "cpu":
            body = f"torch.set_num_threads({THREAD_COUNT})\n{body}"
        seen_on = f"Seen on PyTorch {self.torch.__version__}, {self.describe_device()}."
        return {"program": f"# {request['title']}\n# {seen_on}\n{imports}\n{body}\n"}

    def failure(self, error: Exception) -> Json:
        message = str(error) or type(error).__name__
        poisoned = False
        if self.device != "cpu":
            try:
                self.torch.cuda.synchronize()
            except RuntimeError as fault:
                # An assert is a kernel's way to refuse. An illegal address is a crash even for an invalid call.
                if "device-side assert triggered" not in str(fault):
                    sys.exit(str(fault).partition("\n")[0])
                poisoned = True
        kind = "panic" if "INTERNAL ASSERT" in message or is_programming_error(error) else "refused"
        return {"kind": kind, "message": message, "poisoned": poisoned}


if __name__ == "__main__":
    serve(lambda: PyTorch(sys.argv[1]))
