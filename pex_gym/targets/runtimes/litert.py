"""Run TFLite models on LiteRT, as their users do. Other runtimes round a quantised model differently."""

from pathlib import Path
from typing import Any

import numpy as np

from pex_gym.core.errors import PexError
from pex_gym.targets.runtimes.network import BaseNetwork, Loaded, Outputs, Port, only_input, unloadable


def _port(details: dict[str, Any]) -> Port:
    shape = tuple(int(size) if size > 0 else None for size in details["shape_signature"])
    quantisation = details["quantization"] if details["quantization"][0] else None
    return Port(details["name"], shape, np.dtype(details["dtype"]), quantisation)


class _Session:
    def __init__(self, content: bytes, threads: int = 1) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self.interpreter = Interpreter(model_content=content, num_threads=threads)
        self.inputs = self.interpreter.get_input_details()
        self.outputs = self.interpreter.get_output_details()
        self._shape: tuple[int, ...] = ()

    def __call__(self, array: np.ndarray) -> Outputs:
        index = self.inputs[0]["index"]
        if array.shape != self._shape:
            self.interpreter.resize_tensor_input(index, array.shape, strict=True)
            self.interpreter.allocate_tensors()
            self._shape = array.shape
        self.interpreter.set_tensor(index, array)
        self.interpreter.invoke()
        return tuple(map(self._output, self.outputs))

    def _output(self, details: dict[str, Any]) -> np.ndarray:
        values = self.interpreter.get_tensor(details["index"])
        scale, zero = details["quantization"]
        return (values.astype(np.float32) - zero) * scale if scale else values


class LiteRtNetwork(BaseNetwork):
    """A TFLite file on LiteRT. Quantised outputs come back as the numbers that they stand for."""

    @property
    def quantised(self) -> bool:
        """Whether any weight or activation is held in whole numbers."""
        tensors = _Session(self.path.read_bytes()).interpreter.get_tensor_details()
        return any(len(tensor["quantization_parameters"]["scales"]) for tensor in tensors)

    @staticmethod
    def load(path: Path, outputs: tuple[str, ...], threads: int) -> Loaded:
        content = path.read_bytes()
        try:
            session = _Session(content)
        except ModuleNotFoundError as error:
            raise PexError(f"{path} needs LiteRT: pip install ai-edge-litert (it has no Intel Mac build).") from error
        except (ValueError, RuntimeError) as error:
            raise unloadable(path, error) from error
        port = only_input(path, list(map(_port, session.inputs)))
        return Loaded(port, tuple(map(_port, session.outputs)), lambda: _Session(content, threads))
