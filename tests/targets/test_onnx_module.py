"""An ONNX file as a torch module, checked against ONNX Runtime."""

import copy
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from pex_gym import PexError
from pex_gym.targets.runtimes.onnx_module import OnnxModule
from pex_gym.targets.runtimes.onnxruntime import OnnxRuntimeNetwork

SHAPES = {
    "filters": (4, 3, 3, 3),
    **dict.fromkeys(("bias", "scale", "shift", "mean", "variance"), (4,)),
    "dense": (16, 16),
    "dense_bias": (16,),
    "last": (16, 5),
}


def network_of(path, nodes, weights, opset, outputs=("out",)):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 4, 4])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(model, {"author": "someone"})
    onnx.save(model, path)
    return OnnxRuntimeNetwork(Path(path))


@pytest.mark.parametrize(
    ("opset", "normalising", "reshaping", "rows"),
    [(7, {"spatial": 1}, {}, -1), (13, {}, {}, 1), (20, {}, {"allowzero": 1}, 1)],
)
def test_trained_weights_go_back_into_the_files_own_graph(rng, opset, normalising, reshaping, rows):
    weights = {name: rng.uniform(0.1, 0.5, shape).astype(np.float32) for name, shape in SHAPES.items()}
    nodes = [
        helper.make_node("Conv", ["images", "filters", "bias"], ["maps"]),
        helper.make_node("BatchNormalization", ["maps", "scale", "shift", "mean", "variance"], ["even"], **normalising),
        helper.make_node("Reshape", ["even", "shape"], ["rows"], **reshaping),
        helper.make_node("Gemm", ["rows", "dense", "dense_bias"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "last"], ["out"]),
    ]
    network = network_of("old.onnx", nodes, weights | {"shape": np.array([rows, 16])}, opset, ("out", "maps"))
    module = copy.deepcopy(OnnxModule(network))
    images = rng.random((3, 3, 4, 4), np.float32)
    for ours, theirs in zip(module(torch.from_numpy(images)), network(images), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs, rtol=1e-4)

    module(torch.from_numpy(images))[0][:, 0].sum().backward()
    torch.optim.SGD(module.parameters(), 1e-3).step()
    Path("new.onnx").write_bytes(module.to_onnx())
    trained = module(torch.from_numpy(images))[0].detach()
    np.testing.assert_allclose(OnnxRuntimeNetwork(Path("new.onnx"))(images)[0], trained, rtol=1e-4)
    old, new = onnx.load("old.onnx"), onnx.load("new.onnx")
    changed = {a.name for a, b in zip(old.graph.initializer, new.graph.initializer, strict=True) if a != b}
    assert changed == SHAPES.keys() - {"mean", "variance"}
    assert (new.graph.node, new.opset_import, new.metadata_props) == (
        old.graph.node,
        old.opset_import,
        old.metadata_props,
    )


@pytest.mark.parametrize(("kind", "shape"), [("Conv", (6, 1, 3, 3)), ("ConvTranspose", (3, 2, 3, 3))])
@pytest.mark.parametrize("outputs", [("out",), ("out", "maps")])
def test_normalisation_is_folded_into_a_convolution_that_nothing_else_reads(rng, kind, shape, outputs):
    statistics = ("scale", "shift", "mean", "variance")
    shapes = {"filters": shape} | dict.fromkeys(statistics, (6,))
    weights = {name: rng.uniform(0.1, 2, own).astype(np.float32) for name, own in shapes.items()}
    nodes = [
        helper.make_node(kind, ["images", "filters"], ["maps"], group=3, strides=[2, 2], pads=[1] * 4),
        helper.make_node("BatchNormalization", ["maps", *statistics], ["out"]),
    ]
    network = network_of("model.onnx", nodes, weights, 13, outputs)
    module = copy.deepcopy(OnnxModule(network))
    images = rng.random((2, 3, 4, 4), np.float32)
    answer = module(torch.from_numpy(images))[0]
    assert any(call.op == "call_module" for call in module.network.graph.nodes) == ("maps" in outputs)
    np.testing.assert_allclose(answer.detach(), network(images)[0], atol=1e-4)
    answer.sum().backward()
    assert [weight.grad.any() for weight in module.parameters()] == [True] * 3


def test_a_weight_that_two_layers_share_is_frozen():
    weights = {name: np.ones((3, 3, 1, 1), np.float32) for name in ("shared", "own")}
    layers = [("images", "shared", "a"), ("a", "shared", "b"), ("b", "own", "out")]
    nodes = [helper.make_node("Conv", [source, weight], [result]) for source, weight, result in layers]
    module = OnnxModule(network_of("model.onnx", nodes, weights, 13))
    assert [weight.requires_grad for weight in module.parameters()] == [False, False, True]


def test_an_operator_that_torch_lacks_is_named():
    network = network_of("model.onnx", [helper.make_node("Hardmax", ["images"], ["out"])], {}, 13)
    with pytest.raises(PexError, match=r"onnx2torch cannot read it.*Hardmax"):
        OnnxModule(network)
