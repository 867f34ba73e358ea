"""From a BERT or RoBERTa model's own weights to an ONNX file with a byte for each weight.

Publishers' ONNX files come under many names, or not at all, and PyTorch is too large to install for one export.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from famulus.core.errors import BadInput
from famulus.support.files import write_atomically

_KINDS = ("bert", "roberta", "xlm-roberta")
_RUNTIME = "com.microsoft"
_LEVELS = 63
"""With all 127, products overflow on processors that lack VNNI."""
_ROWS = 8192


def convert(description: Path, source: Path, target: Path) -> None:
    """The result takes the tokens of one text, and gives their states, or a score if the model is a classifier."""
    config = json.loads(description.read_bytes())
    if config.get("model_type") not in _KINDS or config.get("hidden_act") != "gelu":
        raise BadInput(f"The model is of the kind '{config.get('model_type')}'. Use one of: {', '.join(_KINDS)}.")
    try:
        with safe_open(source, "np") as weights:
            graph = _Graph(config, weights)
            states = graph.embeddings()
            for number in range(config["num_hidden_layers"]):
                states = graph.layer(states, f"encoder.layer.{number}")
            output = graph.head(states)
    except (KeyError, SafetensorError) as error:
        raise BadInput(f"{source} does not hold the weights that such a model has: {error}") from error
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
        for name in ("input_ids", "token_type_ids")
    ]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, outputs, graph.constants),
        ir_version=9,
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)],
    )
    write_atomically(target, model.SerializeToString())


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, config: dict[str, Any], weights: Any) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._config, self._weights = config, weights
        self._names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in weights.keys()}  # noqa: SIM118

    def embeddings(self) -> str:
        table = self._weights.get_slice(self._names["embeddings.word_embeddings.weight"])
        size = table.get_shape()[0]
        blocks = [_quantised(table[row : min(row + _ROWS, size)], 127) for row in range(0, size, _ROWS)]
        values, scales = (self._constant(np.concatenate(part)) for part in zip(*blocks, strict=True))
        words = self._node("Cast", self._node("Gather", values, "input_ids"), to=TensorProto.FLOAT)
        words = self._node("Mul", words, self._node("Gather", scales, "input_ids"))

        first = 0 if self._config["model_type"] == "bert" else self._config["pad_token_id"] + 1
        table = self._constant(self._weight("embeddings.position_embeddings.weight")[first:])
        places = self._node(
            "Slice", table, self._constant(np.array([0], np.int64)), self._node("Shape", "input_ids", start=1)
        )
        kinds = self._constant(self._weight("embeddings.token_type_embeddings.weight"))
        kinds = self._node("Gather", kinds, "token_type_ids")
        return self._normalised(self._node("Add", words, places), kinds, "embeddings.LayerNorm")

    def layer(self, states: str, name: str) -> str:
        parts = [self._dense(states, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        heads = self._config["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *parts, domain=_RUNTIME, num_heads=heads)
        attended = self._dense(attended, f"{name}.attention.output.dense")
        states = self._normalised(attended, states, f"{name}.attention.output.LayerNorm")
        wide = self._node("Gelu", self._dense(states, f"{name}.intermediate.dense"))
        return self._normalised(self._dense(wide, f"{name}.output.dense"), states, f"{name}.output.LayerNorm")

    def head(self, states: str) -> str:
        for inner, outer in (("pooler.dense", "classifier"), ("classifier.dense", "classifier.out_proj")):
            if f"{outer}.weight" in self._names:
                first = self._node("Gather", states, self._constant(np.int64(0)), axis=1)
                return self._dense(self._node("Tanh", self._dense(first, inner)), outer)
        return states

    def _dense(self, states: str, name: str) -> str:
        values, scales = _quantised(self._weight(f"{name}.weight"), _LEVELS)
        arrays = (values.T, scales[:, 0], np.zeros(len(scales), np.int8), self._weight(f"{name}.bias"))
        return self._node("DynamicQuantizeMatMul", states, *map(self._constant, arrays), domain=_RUNTIME)

    def _normalised(self, states: str, skipped: str, name: str) -> str:
        scale, bias = (self._constant(self._weight(f"{name}.{part}")) for part in ("weight", "bias"))
        total = self._node("Add", states, skipped)
        return self._node("LayerNormalization", total, scale, bias, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name: str) -> NDArray[Any]:
        return np.asarray(self._weights.get_tensor(self._names[name]), np.float32)

    def _constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name := f"n{len(self.nodes)}"], **attributes))
        return name


def _quantised(matrix: NDArray[Any], levels: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Whole numbers, and a scale for each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True).astype(np.float32), 1e-12) / levels
    return (matrix / scales).round().astype(np.int8), scales
