"""Run TFLite and ONNX models on OpenVINO."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pex_gym.compute.parallel import usable_cores
from pex_gym.targets.runtimes.network import BaseNetwork, Loaded, Port, Session, only_input, unloadable


def import_openvino() -> ModuleType:
    """Import OpenVINO without its usage statistics, which it would otherwise send to Google Analytics on import."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # it falls back to its own stub
    import openvino

    return openvino


def _port(port: Any) -> Port:
    sizes = port.partial_shape if port.partial_shape.rank.is_static else ()
    shape = tuple(size.get_length() if size.is_static else None for size in sizes)
    return Port(min(port.names, default=""), shape, np.dtype(port.element_type.to_dtype()))


class Network(BaseNetwork):
    """A model file on OpenVINO, in 32-bit floats."""

    @staticmethod
    def load(path: Path, outputs: tuple[str, ...], threads: int) -> Loaded:
        ov = import_openvino()
        core = ov.Core()
        try:
            model = core.read_model(path)
            if outputs:  # heads that nobody reads are dropped
                model = ov.Model([model.output(name).node.input_value(0) for name in outputs], model.get_parameters())
            shape = only_input(path, list(map(_port, model.inputs))).shape
            if len(shape) == 4 and shape[0] is None:
                model.reshape([1, *(size or -1 for size in shape[1:])])
            # Some CPUs default to 16-bit arithmetic, and then it would not be the user's model that is examined.
            options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
            streams = usable_cores() if threads == 1 else 1
            options |= {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": streams * threads}
            compiled = core.compile_model(model, "CPU", options)
        except RuntimeError as error:
            raise unloadable(path, error) from error

        def new_session() -> Session:
            request = compiled.create_infer_request()
            return lambda array: request.infer(array, share_inputs=True).to_tuple()

        return Loaded(_port(model.input()), tuple(map(_port, model.outputs)), new_session)
