"""Run ONNX models on ONNX Runtime, as their users do."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pex_gym.targets.runtimes.network import BaseNetwork, Loaded, Outputs, Port, only_input, unloadable

_TYPES = {"float": "float32", "double": "float64"}


def _port(port: Any) -> Port:
    kind = port.type.rpartition("(")[2].rstrip(")")
    shape = tuple(size if isinstance(size, int) and size > 0 else None for size in port.shape)
    return Port(port.name, shape, np.dtype(_TYPES.get(kind, kind)))


class OnnxRuntimeNetwork(BaseNetwork):
    """An ONNX file on ONNX Runtime's CPU provider."""

    @staticmethod
    def load(path: Path, outputs: tuple[str, ...], threads: int) -> Loaded:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; it would otherwise send usage statistics
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # its errors are raised as well
        try:
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no other base
            raise unloadable(path, error) from error
        port = only_input(path, list(map(_port, session.get_inputs())))

        def run(array: np.ndarray) -> Outputs:
            return tuple(session.run(None, {port.name: array}))

        return Loaded(port, tuple(map(_port, session.get_outputs())), lambda: run)
