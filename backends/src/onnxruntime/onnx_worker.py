"""Serves ONNX Runtime to opconform: each call is a small model, run on NumPy arrays."""

import sys
from typing import Any

import numpy as np
import onnxruntime
from numpy_worker import NumPy
from onnx import helper
from onnx_graphs import OPS, Graph, Input
from protocol import Json, serve

OPSET = 28
# The most sessions that are kept for reuse.
SESSIONS = 2048
# A call with an operand of this many elements runs on two threads. Each such session starts a pool of its own.
MIN_THREADED_SIZE = 1024


class Runtime(NumPy):
    def __init__(self, shapes: str) -> None:
        super().__init__()
        self.shapes = shapes
        self.sessions: dict[str, Any] = {}

    def greeting(self) -> Json:
        library = {"name": "ONNX Runtime", "version": onnxruntime.__version__, "device": f"cpu, {self.shapes} shapes"}
        return {
            "library": library,
            "conventions": {"no_promotion": True, "indices_through_i64": ["u8", "u32", "i8", "i16"]},
        }

    def symbolic(self, value: Any, feeds: Json) -> Any:
        """An argument with an input of the model in place of each array."""
        if isinstance(value, list):
            return [self.symbolic(item, feeds) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        feeds[f"x{len(feeds)}"] = value
        return Input(f"x{len(feeds) - 1}", value.dtype, value.ndim)

    def session(self, op: str, args: Json, feeds: Json, shapes: Json, thread_count: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        # Each core has a worker of its own, so idle threads must sleep. Errors reach the report as replies.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        graph = Graph()
        output = helper.make_empty_tensor_value_info(OPS[op](graph, **args))
        kinds = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
        inputs = [helper.make_tensor_value_info(name, kinds[name], shapes[name]) for name in feeds]
        model = helper.make_model_gen_version(
            helper.make_graph(graph.nodes, op, inputs, [output]), opset_imports=[helper.make_opsetid("", OPSET)]
        )
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def call(self, request: Json) -> Json:
        op = request["op"]
        if op not in OPS:
            raise NotImplementedError
        feeds: Json = {}
        args = {name: self.symbolic(value, feeds) for name, value in self.arguments(OPS[op], request).items()}
        shapes = {
            name: array.shape if self.shapes == "static" else [f"{name}_{dim}" for dim in range(array.ndim)]
            for name, array in feeds.items()
        }
        thread_count = 2 if any(array.size >= MIN_THREADED_SIZE for array in feeds.values()) else 1
        key = repr((op, args, shapes, thread_count))
        if key not in self.sessions:
            if len(self.sessions) == SESSIONS:
                del self.sessions[next(iter(self.sessions))]
            self.sessions[key] = self.session(op, args, feeds, shapes, thread_count)
        return self.hold(self.sessions[key].run(None, feeds))


if __name__ == "__main__":
    serve(lambda: Runtime(sys.argv[1]))
