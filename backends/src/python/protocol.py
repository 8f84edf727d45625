"""The worker's side of opconform's protocol, which docs/protocol.md specifies."""

import json
import os
import traceback
import warnings
from collections.abc import Callable
from typing import Any, BinaryIO

Json = dict[str, Any]

PROTOCOL = 1

# Exceptions that come from a mistake in the code. No library refuses a call with one of these.
PROGRAMMING_ERRORS = (NameError, AttributeError, KeyError, ImportError, SyntaxError, RecursionError, SystemError)
# What the TypeError says when Python itself cannot make a call.
CALL_ERRORS = ("unexpected keyword argument", "positional argument", "multiple values for", "is not callable")


class Inexpressible(Exception):
    """The library has no way to say this dtype or argument, so the case is skipped."""


def is_programming_error(error: Exception) -> bool:
    """Whether `error` is a bug of the adapter or the library, and so no way to refuse a call."""
    # Once `hold` has been called, the library has returned its results.
    frames = traceback.walk_tb(error.__traceback__)
    has_returned = any(frame.f_code is Worker.hold.__code__ for frame, _ in frames)
    is_call_error = isinstance(error, TypeError) and any(text in str(error) for text in CALL_ERRORS)
    return has_returned or is_call_error or isinstance(error, PROGRAMMING_ERRORS)


class Worker:
    """Holds the tensors. A subclass adds `upload`, `download` and `call`, each from a request to its reply."""

    def __init__(self) -> None:
        self.tensors: dict[int, Any] = {}
        self.count = 0

    def greeting(self) -> Json:
        """Gives `library` and `conventions`."""
        raise NotImplementedError

    def about(self, tensor: Any) -> Json:
        """Gives a tensor's `dtype` and `shape`, and perhaps its `strides`, `offset` and `storage`."""
        raise NotImplementedError

    def hold(self, tensors: Any) -> Json:
        """The reply that hands over these tensors."""
        held: list[Json | None] = []
        for tensor in tensors:
            self.count += 1
            held.append(None if tensor is None else {"id": self.count, **self.about(tensor)})
            if tensor is not None:
                self.tensors[self.count] = tensor
        return {"tensors": held}

    def describe(self, request: Json) -> Json:
        return {"tensors": [{"id": request["tensor"], **self.about(self.tensors[request["tensor"]])}]}

    def failure(self, error: Exception) -> Json:
        kinds = {NotImplementedError: "not_implemented", Inexpressible: "inexpressible"}
        if type(error) not in kinds and is_programming_error(error):
            return {"kind": "panic", "message": f"{type(error).__name__}: {error}"}
        return {"kind": kinds.get(type(error), "refused"), "message": str(error) or type(error).__name__}


def send(replies: BinaryIO, reply: Json) -> None:
    data = reply.pop("data", None)
    replies.write(json.dumps(reply if data is None else {**reply, "bytes": len(data)}).encode() + b"\n")
    replies.write(data or b"")
    replies.flush()


def serve(start: Callable[[], Worker]) -> None:
    """Answers requests until the input closes. What `start` raises is why the backend is unavailable."""
    # The protocol keeps the standard streams to itself. Whatever the library prints goes to stderr.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Start on a fresh line, whatever was printed while Python started.
    replies.write(b"\n")
    warnings.simplefilter("ignore")
    requests.readline()
    try:
        worker = start()
    except Exception as error:
        send(replies, {"protocol": PROTOCOL, "error": {"message": f"{type(error).__name__}: {error}"}})
        return
    send(replies, {"protocol": PROTOCOL, "request_ids": True, **worker.greeting()})
    while line := requests.readline():
        request = json.loads(line)
        request["data"] = requests.read(request.get("bytes", 0))
        for dropped in request["drop"]:
            del worker.tensors[dropped]
        try:
            reply = getattr(worker, request["do"])(request)
        except Exception as error:
            reply = {"error": worker.failure(error)}
        send(replies, {**reply, "request": request["request"]})
