"""An ONNX file as a torch module, whose trained weights go back into the file's own graph."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx2torch
import torch
from onnx import numpy_helper, version_converter
from torch import fx, nn

from pex_gym.compute.devices import padded_size
from pex_gym.core.errors import PexError, brief
from pex_gym.targets.runtimes.network import BaseNetwork, Outputs

_OLDEST_OPSET = 13
_NEWEST_OPSET = 17  # onnx2torch lacks the later forms of several common operators
_REFUSED = ("allowzero", "spatial")  # attributes that torch and MXNet export where they make no difference
_TOLERANCE = 0.01  # of an output's largest value


@dataclass(frozen=True)
class _Weight:
    parameter: str
    initializer: str
    transposed: bool = False


def _readable(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `model` in an opset that onnx2torch reads, with node names that are also those of its submodules."""
    for node in model.graph.node:
        for attribute in [attribute for attribute in node.attribute if attribute.name in _REFUSED]:
            node.attribute.remove(attribute)
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    model = version_converter.convert_version(model, min(max(opset, _OLDEST_OPSET), _NEWEST_OPSET))
    for index, node in enumerate(model.graph.node):
        node.name = f"node{index}"
    return model


def _weights(model: onnx.ModelProto, module: fx.GraphModule) -> Iterator[_Weight]:
    """Yield the weights that stand for one initializer each. Those of MatMul become parameters on the way."""
    uses = Counter(name for node in model.graph.node for name in node.input)
    stored = {tensor.name: tensor for tensor in model.graph.initializer if uses[tensor.name] == 1}
    calls = {call.target: call for call in module.graph.nodes}
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in stored:
            path = calls[node.name].args[1].target
            setattr(module.get_submodule("initializers"), path.partition(".")[2], nn.Parameter(module.get_buffer(path)))
            yield _Weight(path, node.input[1])
        parameters = module.get_submodule(node.name).named_parameters(node.name)
        for (path, value), name in zip(parameters, node.input[1:], strict=False):
            transposed = node.op_type == "Gemm" and not any(a.name == "transB" and a.i for a in node.attribute)
            array = value.detach().numpy()
            if name in stored and np.array_equal(array.T if transposed else array, numpy_helper.to_array(stored[name])):
                yield _Weight(path, name, transposed)


def _normalised_convolution(inputs: torch.Tensor, layer: Any, norm: Any) -> torch.Tensor:
    """Return `norm(layer(inputs))`, by scaling the filters and not the far larger maps."""
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias + scale * ((0 if layer.bias is None else layer.bias) - norm.running_mean)
    scales = scale.view(layer.groups, -1, 1, 1).unsqueeze(1 if layer.transposed else 2)
    filters = (layer.weight.unflatten(0, (layer.groups, -1)) * scales).flatten(0, 1)
    geometry = layer.stride, layer.padding, layer.dilation, layer.transposed, layer.output_padding, layer.groups
    return torch.convolution(inputs, filters, bias, *geometry)


def _fold_normalisation(module: fx.GraphModule) -> None:
    """Make one call of each convolution and the batch normalisation after it. Both keep their own weights."""
    graph = module.graph
    layers = {call: module.get_submodule(call.target) for call in graph.nodes if call.op == "call_module"}
    for call, layer in layers.items():
        source = call.args[0] if isinstance(layer, nn.BatchNorm2d) else None
        if isinstance(layers.get(source), nn.Conv2d | nn.ConvTranspose2d) and source and len(source.users) == 1:
            with graph.inserting_before(call):
                both = (graph.get_attr(source.target), graph.get_attr(call.target))
                call.replace_all_uses_with(graph.call_function(_normalised_convolution, (source.args[0], *both)))
            graph.erase_node(call)
            graph.erase_node(source)
    module.recompile()


class OnnxModule(nn.Module):
    """Answers as `network` does, with gradients. A weight that cannot be written back is frozen."""

    def __init__(self, network: BaseNetwork) -> None:
        super().__init__()
        self.path = network.path
        try:
            model = _readable(onnx.load(self.path))
            with warnings.catch_warnings(action="ignore"):
                self.network = onnx2torch.convert(model).eval()
        except Exception as error:  # the two libraries' exceptions share no other base
            raise PexError(
                f"{self.path} cannot be trained, as onnx2torch cannot read it ({brief(error)}). Export it again in "
                f"float32, with opset {_OLDEST_OPSET} and no post-processing, or give its torch module."
            ) from error
        self._weights = list(_weights(model, self.network))
        _fold_normalisation(self.network)
        trained = {weight.parameter for weight in self._weights}
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name in trained)
        shape = [size or 128 for size in network.input.shape[1:]]
        probe = np.random.default_rng(0).random((2, *shape), np.float32)
        self._input_type = torch.from_numpy(network.input.cast(probe)).dtype
        self._one_at_a_time = False
        expected = network(probe)
        if not self._agrees(probe, expected):
            self._one_at_a_time = True  # an export of one picture often has that count in its reshapes
            if not self._agrees(probe, expected):
                raise PexError(
                    f"{self.path} cannot be trained: in torch it gives other answers. Give its torch module."
                )

    def _agrees(self, probe: np.ndarray, expected: Outputs) -> bool:
        with torch.no_grad(), contextlib.suppress(RuntimeError, ValueError, IndexError):
            return all(
                ours.shape == theirs.shape and np.allclose(ours.numpy(), theirs, 0, _TOLERANCE * np.abs(theirs).max())
                for ours, theirs in zip(self(torch.from_numpy(probe)), expected, strict=True)
            )
        return False

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with warnings.catch_warnings(action="ignore"):  # of how onnx2torch indexes
            if images.is_cuda and not torch.is_grad_enabled():
                return self._all_at_once(images.to(self._input_type))
            # With the channels last, a CPU is several times as quick at depthwise convolutions.
            images = images.to(self._input_type, memory_format=torch.channels_last)
            answers = [self.network(part) for part in images.split(1 if self._one_at_a_time else len(images))]
        outputs = (answer if isinstance(answer, list) else [answer] for answer in answers)
        return tuple(map(torch.cat, zip(*outputs, strict=True)))

    def _all_at_once(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Answer for a whole batch in one pass, as a GPU needs, though the file be made for one picture."""
        count = len(images)
        padded = images[torch.arange(padded_size(count), device=images.device) % count]
        answer = torch.vmap(self.network)(padded[:, None])
        return tuple(output[:count].flatten(0, 1) for output in (answer if isinstance(answer, list) else [answer]))

    def to_onnx(self) -> bytes:
        """Return the original file with the weights as they are now."""
        model = onnx.load(self.path)
        stored = {tensor.name: tensor for tensor in model.graph.initializer}
        for weight in self._weights:
            array = self.network.get_parameter(weight.parameter).detach().cpu().numpy()
            tensor = numpy_helper.from_array(array.T if weight.transposed else array, weight.initializer)
            stored[weight.initializer].CopyFrom(tensor)
        return model.SerializeToString()
