"""Rewriting a model's products with constant weights to MatMulNBits with 4 bits."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from tqdm import tqdm

from anybf16._core import Error

BLOCK = 32
_TOP = 15
_FLOATS = (onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)

type Array = NDArray[Any]


def _two_to_a_byte(values: Array) -> Array:
    if values.shape[-1] % 2:
        values = np.concatenate([values, np.zeros_like(values[..., :1])], axis=-1)
    return np.asarray(values[..., 0::2] | values[..., 1::2] << 4)


def quantize_rows(rows: Array) -> tuple[Array, Array, Array]:
    """MatMulNBits's packed weights, scales and packed zero points for weights [N, K]."""
    blocks = rows.astype(np.float32).reshape(len(rows), -1, BLOCK)
    low = np.minimum(blocks.min(-1, keepdims=True), 0)
    high = np.maximum(blocks.max(-1, keepdims=True), 0)
    # The levels are chosen for the scale as it is stored.
    scales = ((high - low) / _TOP).astype(rows.dtype)
    steps = np.where(scales == 0, 1, scales.astype(np.float32))
    zeros = np.rint(-low / steps).clip(0, _TOP)
    levels = (np.rint(blocks / steps) + zeros).clip(0, _TOP).astype(np.uint8)
    return _two_to_a_byte(levels), scales[..., 0], _two_to_a_byte(zeros[..., 0].astype(np.uint8))


def _names_read(graph: onnx.GraphProto) -> set[str]:
    names = {output.name for output in graph.output}
    for node in graph.node:
        names.update(node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                names |= _names_read(attribute.g)
    return names


def _drop_unread(graph: onnx.GraphProto) -> None:
    read = _names_read(graph)
    for i in reversed(range(len(graph.node))):
        if read.isdisjoint(graph.node[i].output):
            del graph.node[i]
    read = _names_read(graph) | {value.name for value in graph.input}
    for i in reversed(range(len(graph.initializer))):
        if graph.initializer[i].name not in read:
            del graph.initializer[i]


def quantize(source: Path, target: Path) -> None:
    """Embeddings keep their type: a step reads one row of them."""
    model = onnx.load(source, load_external_data=False)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    transposed = {
        node.output[0]: node.input[0]
        for node in graph.node
        if node.op_type == "Transpose" and all(a.ints == [1, 0] for a in node.attribute)
    }

    def load(tensor: onnx.TensorProto) -> Array:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        # onnx refuses data behind a symbolic link, which is how Hugging Face keeps downloads.
        place = {entry.key: entry.value for entry in tensor.external_data}
        location = Path(place["location"])
        if location.is_absolute() or ".." in location.parts:
            raise Error(f"the data of {tensor.name!r} is outside the model's folder: {location}")
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        offset = int(place.get("offset", 0))
        return np.memmap(source.parent / location, dtype, "r", offset, tuple(tensor.dims))

    shapes: dict[str, tuple[int, ...]] = {}
    products = [node for node in graph.node if node.op_type == "MatMul"]
    for node in tqdm(products, "Quantising", unit="product", leave=False):
        name = node.input[1]
        tensor = constants.get(transposed.get(name, name))
        if tensor is None or len(tensor.dims) != 2 or tensor.data_type not in _FLOATS:
            continue
        rows = load(tensor) if name in transposed else load(tensor).T
        if rows.size == 0 or rows.shape[1] % BLOCK:
            continue
        names = [f"{name}.{part}" for part in ("int4", "scales", "zero_points")]
        if name not in shapes:
            shapes[name] = rows.shape
            # Some rows at a time, which stay in the processor's cache.
            parts = [quantize_rows(rows[i : i + 256]) for i in range(0, len(rows), 256)]
            for part_name, pieces in zip(names, zip(*parts, strict=True), strict=True):
                graph.initializer.append(numpy_helper.from_array(np.concatenate(pieces), part_name))
        n, k = shapes[name]
        node.op_type, node.domain = "MatMulNBits", "com.microsoft"
        node.input[1:] = names
        attributes = {"K": k, "N": n, "bits": 4, "block_size": BLOCK}
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    if not shapes:
        raise Error(f"{source} has no MatMul with constant weights in whole blocks of {BLOCK}")

    _drop_unread(graph)
    for tensor in graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(load(tensor), tensor.name))
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, target, save_as_external_data=True, location=target.name + ".data")
