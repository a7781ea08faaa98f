"""Elementwise operators, and those that make tensors from a few numbers."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .draw import Case, Stored, ints, maker


def broadcasting(d, count):
    shape = d.shape()
    shapes = [shape] + [d.broadcast_from(shape) for _ in range(count - 1)]
    return [shapes[i] for i in d.rng.permutation(count)]


@maker("""Asinh Atan Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsNaN Mish Reciprocal Relu Round
          Sigmoid Sin Sinh Softplus Softsign Tan Tanh Dropout""")
def unary(d):
    return Case([d.floats(*d.shape())])


@maker("Acos Asin Atanh Acosh Log Sqrt")
def unary_with_a_domain(d):
    low, high = {"Acosh": (1, 9), "Log": (0.01, 9), "Sqrt": (0, 9)}.get(d.op, (-0.99, 0.99))
    return Case([d.floats(*d.shape(), low=low, high=high)])


@maker("Abs Neg Sign")
def sign(d):
    return Case(d.numbers(d.shape()))


@maker("Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu")
def activation(d):
    return Case([d.floats(*d.shape())], {"alpha": d.choice(None, 0.25, 1.5)}, opset=24)


@maker("Gelu")
def gelu(d):
    return Case([d.floats(*d.shape())], {"approximate": d.choice("none", "tanh")})


@maker("Shrink")
def shrink(d):
    return Case([d.floats(*d.shape())], {"lambd": d.maybe(0.25), "bias": d.maybe(0.125)})


@maker("IsInf")
def is_inf(d):
    shape = d.shape()
    x = np.float32([-np.inf, -1, 0, np.inf, np.nan])[d.integers(shape, 0, 4)]
    return Case([x], {"detect_negative": d.flag(), "detect_positive": d.flag()})


@maker("Clip")
def clip(d):
    return Case([d.floats(*d.shape()), *(d.maybe(Stored(np.float32(v))) for v in (-0.5, 1))])


@maker("Add Sub Mul Div Equal Greater GreaterOrEqual Less LessOrEqual")
def binary(d):
    return Case(d.numbers(*broadcasting(d, 2)))


@maker("Max Min")
def extreme(d):
    return Case(d.numbers(*broadcasting(d, d.integer(2, 4))))


@maker("Sum Mean")
def total(d):
    return Case([d.floats(*shape) for shape in broadcasting(d, d.integer(2, 4))])


@maker("Mod")
def mod(d):
    operands = d.numbers(*broadcasting(d, 2))
    return Case(operands, {"fmod": 1 if operands[0].dtype == np.float32 else d.flag()})


@maker("Pow")
def power(d):
    shape = d.shape()
    usual = Stored(np.float32(d.choice(2, 3, 0.5, -0.5, -1, 1.5)))
    exponent = d.choice(usual, usual, ints(d.choice(2, 3)), d.floats(*d.broadcast_from(shape)))
    return Case([d.floats(*shape, low=0.1, high=4), exponent])


@maker("PRelu")
def prelu(d):
    shape = d.shape()
    return Case([d.floats(*shape), d.weights(*d.broadcast_from(shape))])


@maker("Where")
def where(d):
    condition, *shapes = broadcasting(d, 3)
    return Case([d.booleans(*condition), *d.numbers(*shapes)])


@maker("And Or Xor Not")
def logic(d):
    return Case([d.booleans(*shape) for shape in broadcasting(d, 1 if d.op == "Not" else 2)])


@maker("BitwiseAnd BitwiseOr BitwiseXor BitwiseNot")
def bitwise(d):
    dtype = d.choice(np.uint8, np.int32, np.int64)
    shapes = broadcasting(d, 1 if d.op == "BitwiseNot" else 2)
    return Case([d.integers(shape, 0, 255, dtype) for shape in shapes])


@maker("BitShift")
def bit_shift(d):
    dtype = d.choice(np.uint8, np.uint32, np.uint64)
    operands = [d.integers(shape, 0, 7, dtype) for shape in broadcasting(d, 2)]
    return Case(operands, {"direction": d.choice("LEFT", "RIGHT")})


@maker("Cast CastLike")
def cast(d):
    types = (np.float32, np.float16, np.float64, np.uint8, np.int32, np.int64, bool)
    x = d.floats(*d.shape(), low=0, high=100).astype(d.choice(np.float32, d.choice(*types)))
    target = np.dtype(d.choice(*types))
    if d.op == "CastLike":
        return Case([x, np.zeros(1, target)])
    return Case([x], {"to": helper.np_dtype_to_tensor_dtype(target)})


@maker("BitCast")
def bit_cast(d):
    return Case([d.integers(d.shape(), -99, 99, np.int32)], {"to": TensorProto.UINT32}, opset=26)


@maker("DequantizeLinear")
def dequantize(d):
    shape = d.shape()
    dtype, axis, block = d.choice(np.int8, np.uint8), d.axis(shape), d.choice(0, 0, 16, 32)
    blocked = list(shape)
    blocked[axis] = -(-shape[axis] // max(block, 1))
    block *= math.prod(blocked) > 1  # ONNX Runtime refuses a single block.
    scales = blocked if block else d.choice([], [shape[axis]])
    zeros = d.maybe(Stored(d.integers(scales, 0, 9, dtype)))
    inputs = [d.integers(shape, 0, 127, dtype), d.weights(*scales), zeros]
    return Case(inputs, {"axis": axis, "block_size": block})


@maker("Constant")
def constant(d):
    return Case([], {"value": numpy_helper.from_array(d.floats(*d.shape()))})


@maker("ConstantOfShape")
def constant_of_shape(d):
    return Case([np.int64(d.shape())], {"value": numpy_helper.from_array(*d.numbers([1]))})


@maker("EyeLike")
def eye_like(d):
    return Case([d.floats(*d.shape(2))], {"k": d.integer(-3, 3)})


@maker("Range")
def arange(d):
    dtype, step = d.choice(np.float64, np.int32, np.int64), d.choice(1, 3, -2)
    return Case([dtype(5), dtype(5 + d.size * step), dtype(step)])


@maker("BlackmanWindow HammingWindow HannWindow")
def window_function(d):
    return Case([np.int64(d.size + 1)], {"periodic": d.flag()})


@maker("AffineGrid")
def affine_grid(d):
    axes = d.choice(2, 3)
    shape = [max(n, 2) for n in d.image(axes)]
    return Case([d.floats(shape[0], axes, axes + 1), ints(shape)], {"align_corners": d.flag()})
