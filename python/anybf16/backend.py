"""anybf16 behind the interface of ``onnx.backend``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from anybf16._core import Error, InferenceSession, devices


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._inputs = [info.name for info in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [o.name for o in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run on a mapping by name, on a sequence in the model's order, or on one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(self._inputs):
                raise Error(f"the model has {len(self._inputs)} inputs, but got {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        return self._outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    """Devices are named as in anybf16, in either case: "CPU" is "cpu"."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Load a model. The keyword arguments are those of InferenceSession."""
        return BackendRep(InferenceSession(model.SerializeToString(), device.lower(), **kwargs))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...] | None:
        """Run one node, in the opset `opset_version` or else the newest."""
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
                for name, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.run_model(model, feeds, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return any(known.name == device.lower() for known in devices())


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
