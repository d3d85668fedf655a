"""A policy as an ONNX graph: raw observations in, the user's actions out, any batch size."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.errors import require
from offbeat.folder import write_bytes
from offbeat.policy import actors, layers
from offbeat.spaces import ContinuousActions, Leaf, Spaces

OPSET, ML_OPSET, IR_VERSION = 17, 3, 8
"""onnxruntime rejects the newest versions, which onnx would choose."""

onnx = require("onnx", "onnx", "Exporting a policy")


class Graph:
    """Collects nodes. A value is a name; anything else that a node is given becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name, array = f"constant_{len(self.constants)}", np.asarray(value)
        self.constants.append(
            onnx.numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)
        )
        return name

    def cast(self, x: str, dtype: Any) -> str:
        return self("Cast", x, to=_element(dtype))

    def columns(self, x: str, start: int, stop: int = 2**31) -> str:
        return self("Slice", x, _ints(start), _ints(stop), _ints(1))

    def run(self, network: layers.Network, x: str) -> str:
        for layer in network:
            x = EXPORTERS[type(layer)](self, layer, x)
        return x


def _ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _floats(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32)


def _element(dtype: Any) -> int:
    text = np.dtype(dtype).kind == "U"
    return onnx.TensorProto.STRING if text else onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _conv(g: Graph, layer: layers.Conv, x: str) -> str:
    frames, height, width, colours = layer.shape
    image = g("Reshape", g.columns(x, layer.start, layer.stop), _ints(0, *layer.shape))
    image = g(
        "Reshape", g("Transpose", image, perm=[0, 1, 4, 2, 3]), _ints(0, frames * colours, height, width)
    )
    weight = _floats(layer.weight).transpose(3, 2, 0, 1)
    result = g("Relu", g("Conv", image, weight, _floats(layer.bias), strides=[layer.stride] * 2))
    flat = g("Flatten", g("Transpose", result, perm=[0, 2, 3, 1]))
    return g("Concat", g.columns(x, 0, layer.start), flat, g.columns(x, layer.stop), axis=1)


def _expectation(g: Graph, layer: layers.Expectation, x: str) -> str:
    chances = g("Softmax", g("Reshape", x, _ints(0, -1, len(layer.atoms))), axis=-1)
    return g("Flatten", g("MatMul", chances, _floats(layer.atoms)[:, None]))


def _gaussian(g: Graph, head: actors.Gaussian, x: str) -> str:
    return g("Clip", g.run(head.mean, x), _floats(-1), _floats(1))


def _tanh_gaussian(g: Graph, head: actors.TanhGaussian, x: str) -> str:
    halves = g("Reshape", g.run(head.network, x), _ints(0, 2, -1))
    return g("Tanh", g("Gather", halves, np.int64(0), axis=1))


def _best_proposal(g: Graph, head: actors.BestProposal, x: str) -> str:
    def scored(proposal: actors.Gaussian) -> tuple[str, str]:
        action = _gaussian(g, proposal, x)
        inputs = g("Concat", x, action, axis=1)
        return action, g("Min", *(g.run(critic, inputs) for critic in head.critics))

    (best, highest), *others = map(scored, head.proposals)
    for action, value in others:
        best, highest = g("Where", g("Greater", value, highest), action, best), g("Max", value, highest)
    return best


def _masked_argmax(g: Graph, head: actors.MaskedArgmax, x: str) -> str:
    logits = g.run(head.logits, x)
    relative = g("Exp", g("Sub", logits, g("ReduceMax", logits, axes=[1])))
    allowed = g("Greater", relative, _floats(head.threshold))
    return g("ArgMax", g("Where", allowed, g.run(head.values, x), _floats(-np.inf)), axis=1, keepdims=0)


EXPORTERS: dict[type, Callable[[Graph, Any, str], str]] = {
    layers.Dense: lambda g, layer, x: g("Gemm", x, _floats(layer.weight), _floats(layer.bias)),
    layers.Standardise: lambda g, layer, x: g("Div", g("Sub", x, _floats(layer.mean)), _floats(layer.std)),
    layers.LayerNorm: lambda g, layer, x: g(
        "LayerNormalization", x, _floats(layer.scale), _floats(layer.bias), epsilon=layer.EPSILON
    ),
    layers.Relu: lambda g, layer, x: g("Relu", x),
    layers.Tanh: lambda g, layer, x: g("Tanh", x),
    layers.Conv: _conv,
    layers.Expectation: _expectation,
    actors.Gaussian: _gaussian,
    actors.TanhGaussian: _tanh_gaussian,
    actors.BestProposal: _best_proposal,
    actors.Argmax: lambda g, head, x: g("ArgMax", g.run(head.values, x), axis=1, keepdims=0),
    actors.MaskedArgmax: _masked_argmax,
}
"""For each layer and head: adds its nodes, from one `[batch, features]` value to the next."""


def _input_name(leaf: Leaf) -> str:
    return ".".join(["observation", *map(str, leaf.path)])


def _input_type(leaf: Leaf) -> Any:
    """Measurements are float32, which is what the networks read. Labels must stay exact."""
    return np.float32 if leaf.dtype.kind == "f" and not leaf.one_hot else leaf.dtype


def _features(g: Graph, leaf: Leaf) -> str:
    """The same as `leaf.encode`, but that a value which is not among the choices gives NaN."""
    x, choices = _input_name(leaf), leaf.choices
    if not (leaf.one_hot and choices):
        return g("Flatten", g.cast(x, np.float32))
    if leaf.dtype.kind == "U":
        words, choices = choices[0].tolist(), [np.arange(len(labels)) for labels in choices]
        x = g("LabelEncoder", x, domain="ai.onnx.ml", keys_strings=words, values_int64s=choices[0].tolist())
    x, parts = g("Flatten", g.cast(x, np.float64)), []
    for element, values in enumerate(choices):
        hot = g.cast(g("Equal", g.columns(x, element, element + 1), values.astype(np.float64)), np.float32)
        parts.append(g("Div", hot, g("ReduceMax", hot, axes=[1])))
    return g("Concat", *parts, axis=1)


def _refuse_nan(g: Graph, x: str, name: str) -> str:
    """`x`, unless it holds NaN or infinity. ONNX cannot raise, but an index out of range stops a runtime."""
    bad = g("ReduceMax", g.cast(g("Or", g("IsNaN", x), g("IsInf", x)), np.float32), axes=[1])
    return g("Add", x, g("Gather", _floats([0]), g.cast(bad, np.int64), name=name))


def _decode(g: Graph, spaces: Spaces, x: str) -> str:
    action = spaces.action
    if not isinstance(action, ContinuousActions):
        return g("Gather", action.table, x, axis=0)
    x = _refuse_nan(g, x, "the_observation_is_too_large_and_gives_a_NaN_action")
    x = g("Add", g("Mul", g.cast(x, np.float64), action.radius), action.centre)
    x = g("Min", g("Max", x, action.low), action.high)
    x = x if action.leaf.dtype.kind == "f" else g("Round", x)
    return g("Reshape", g.cast(x, action.leaf.dtype), _ints(0, *action.leaf.shape))


def export(spaces: Spaces, actor: actors.Actor, guarded: bool, path: Path) -> None:
    g, helper, leaves, action = Graph(), onnx.helper, spaces.observation.leaves, spaces.action.leaf
    features = g("Concat", *(_features(g, leaf) for leaf in leaves), axis=1)
    features = _refuse_nan(g, features, "the_observation_holds_NaN_infinity_or_an_unknown_label")
    decoded = _decode(g, spaces, EXPORTERS[type(actor)](g, actor, features))
    g.nodes.append(helper.make_node("Identity", [decoded], ["action"]))

    def port(name: str, dtype: Any, leaf: Leaf) -> Any:
        return helper.make_tensor_value_info(name, _element(dtype), ["batch", *map(int, leaf.shape)])

    inputs = [port(_input_name(leaf), _input_type(leaf), leaf) for leaf in leaves]
    graph = helper.make_graph(g.nodes, "policy", inputs, [port("action", action.dtype, action)], g.constants)
    domains = sorted({node.domain for node in g.nodes})
    opsets = [helper.make_opsetid(domain, ML_OPSET if domain else OPSET) for domain in domains]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="offbeat")
    helper.set_model_props(model, {"spaces": json.dumps(spaces.to_json()), "guarded": json.dumps(guarded)})
    onnx.checker.check_model(model, full_check=True)
    write_bytes(path, model.SerializeToString())
