"""Cases, and the random choices that they are made from."""

import math
import zlib
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

MAKERS = {}


def maker(names):
    """Registers a function from a Draw to a Case, for the operators in a list of words."""

    def register(function):
        MAKERS.update(dict.fromkeys(names.split(), function))
        return function

    return register


@dataclass
class Stored:
    """An input that is an initializer. With `fixed_type` it stays f32 in a bf16 model."""

    value: np.ndarray
    fixed_type: bool = False


def ints(values):
    return Stored(np.array(values, np.int64))


@dataclass
class Case:
    """None omits an input or an attribute, and False an output."""

    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: tuple = (True,)
    opset: int = 22
    captured: int = 0  # The last inputs, which only a subgraph reads.
    op: str = ""

    def __str__(self):
        def show(x):
            x = getattr(x, "value", x)
            if x is None:
                return "-"
            return str(x.tolist()) if x.size <= 8 and x.ndim < 2 else f"{x.dtype}{list(x.shape)}"

        given = [
            f"{k}={v}"
            for k, v in self.attributes.items()
            if isinstance(v, int | float | str | list)
        ]
        return " ".join([self.op, *map(show, self.inputs), *given]).replace(", ", ",")

    def model(self, float_type=np.float32):
        """The serialised model, and its feeds."""
        names, feeds, stored = [], {}, []
        for i, x in enumerate(self.inputs):
            names.append("" if x is None else f"x{i}")
            if x is None:
                continue
            value = np.asarray(getattr(x, "value", x), order="C")
            if value.dtype == np.float32 and not getattr(x, "fixed_type", False):
                value = value.astype(float_type)
            if isinstance(x, Stored):
                stored.append(numpy_helper.from_array(value, names[-1]))
            else:
                feeds[names[-1]] = value
        results = [f"y{i}" if wanted else "" for i, wanted in enumerate(self.outputs)]
        for listed in (names, results):  # ONNX Runtime may crash on an empty name at the end.
            while listed[-1:] == [""]:
                listed.pop()
        domain, _, op_type = self.op.rpartition(".")
        graph = helper.make_graph(
            [
                helper.make_node(
                    op_type,
                    names[: len(names) - self.captured],
                    results,
                    domain=domain,
                    **self.attributes,
                )
            ],
            op_type,
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for k, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results if name],
            stored,
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=11
        ).SerializeToString(), feeds


class Draw:
    """The choices for one case of `op`, whose main tensor has about `size` elements."""

    def __init__(self, op, seed, least, most):
        self.op = op
        self.rng = np.random.default_rng([zlib.crc32(op.encode()), seed])
        self.size = self.extent(least, most)

    def extent(self, low, high):
        """Evenly on a logarithmic scale."""
        return round(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high)))))

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def choice(self, *values):
        return values[self.integer(0, len(values) - 1)]

    def flag(self):
        return self.integer(0, 1)

    def maybe(self, value):
        return self.choice(value, None)

    def shape(self, rank=None, size=None):
        """The elements are shared out at random, so any axis may be very short or very long."""
        shares = self.rng.dirichlet(np.full(rank or self.integer(1, 4), 2.0))
        return [max(1, round(max(size or self.size, 1) ** share)) for share in shares]

    def image(self, axes, size=None):
        """[batch, channels, spatial...]."""
        batch = self.choice(1, 1, 2, 5)
        channels = self.choice(1, 3, 16, 64, self.extent(2, 512))
        size = (size or self.size) / batch
        channels = max(1, min(channels, int(size / 4**axes)))
        side = (size / channels) ** (1 / axes)
        return [
            batch,
            channels,
            *(max(1, round(side * self.rng.uniform(0.6, 1.5))) for _ in range(axes)),
        ]

    def broadcast_from(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.flag():
            return list(shape)
        return [self.choice(1, n) for n in shape][self.integer(0, len(shape)) :]

    def axis(self, shape):
        return self.integer(-len(shape), len(shape) - 1)

    def axes(self, shape):
        return self.rng.permutation(len(shape))[: self.integer(1, len(shape))].tolist()

    def floats(self, *shape, low=None, high=None):
        """Normal, or uniform in a range."""
        if low is None:
            values = self.rng.standard_normal(shape, np.float32)
        else:
            values = self.rng.uniform(low, high, shape)
        return np.asarray(values).astype(ml_dtypes.bfloat16).astype(np.float32)

    def weights(self, *shape):
        return Stored(self.floats(*shape))

    def integers(self, shape, low, high, dtype=np.int64):
        return np.asarray(self.rng.integers(low, high + 1, shape)).astype(dtype)

    def booleans(self, *shape):
        return self.integers(shape, 0, 1, bool)

    def numbers(self, *shapes):
        """A tensor for each shape: usually floats, and else odd integers."""
        dtype = self.choice(None, None, None, np.int32, np.int64)
        if dtype is None:
            return [self.floats(*shape) for shape in shapes]
        return [self.integers(shape, -50, 49, dtype) | 1 for shape in shapes]


def draw_case(op, seed, least, most):
    case = MAKERS[op](Draw(op, seed, least, most))
    case.op = op
    return case
