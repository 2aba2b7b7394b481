"""Running an ONNX graph, on one thread and with no telemetry."""

import os
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import
import onnxruntime

FATAL_ONLY = 4


def session_of(graph: bytes) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1  # a thread pool costs these small networks more than it saves
    settings.log_severity_level = FATAL_ONLY
    return onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
