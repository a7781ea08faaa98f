"""anybf16.torch.enable() breaks no program: each runs with it and on plain PyTorch."""

import contextlib
import random

import anybf16
import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional
aten = torch.ops.aten

CASES = 1500


@contextlib.contextmanager
def enabled():
    anybf16.torch.enable(force=True)
    try:
        yield
    finally:
        anybf16.torch.disable()


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, thousands of tiny parallel loops would take minutes."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def kernel_runs(monkeypatch):
    """For each call of our kernels, whether it did the work."""
    runs = []

    def counted(kernel):
        def call(*arguments):
            accepted = kernel(*arguments)
            runs.append(accepted is not False)
            return accepted

        return call

    for name in ("_torch_matmul", "_torch_convolution", "_torch_attention"):
        monkeypatch.setattr(anybf16._core, name, counted(getattr(anybf16._core, name)))
    return runs


def tensor(rng, *shape, dense_rows=False, dtype=torch.bfloat16):
    """Values whose sums are exact, in any order of axes, with gaps, repeats and unused strides."""
    rank = len(shape)
    orders = [range(rank), rng.sample(range(rank), rank)]
    if rank > 2:
        orders.append([0, *range(2, rank), 1])
    order = list(rng.choice(orders))
    if dense_rows:
        order.sort(key=lambda axis: axis == rank - 1)
    is_odd = rng.random() < 0.4
    strides, size = [0] * rank, 1
    for axis in reversed(order):
        may_be_odd = is_odd and not (dense_rows and axis == rank - 1)
        strides[axis] = size * (rng.choice([1, 1, 1, 2, 0]) if may_be_odd else 1)
        size = max(size, strides[axis] * shape[axis])
        if may_be_odd and shape[axis] == 1 and rng.random() < 0.5:
            strides[axis] = rng.choice([1, 2, 7, 100])
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    memory = torch.randint(-1, 2, (size + 1,), generator=generator).to(dtype)
    return memory.as_strided(shape, strides, rng.choice([0, 1]))


def extent(rng):
    return rng.choices([0, 1, 2, 3, 5, 17], [1, 20, 10, 10, 10, 5])[0]


def mostly(rng, right, *wrong):
    """Now and then an argument is bad. By default it is too large by one."""
    return right if rng.random() < 0.97 else rng.choice(wrong or [right + 1])


def product(rng):
    batch, m, k, n = (extent(rng) for _ in range(4))
    a, b = tensor(rng, m, k), tensor(rng, mostly(rng, k), n)
    c = tensor(rng, *rng.choice([(n,), (n,), (1, n), (m, n), (m, 1), (1,), (), (n + 1,)]))
    many = tensor(rng, batch, m, k), tensor(rng, mostly(rng, batch), mostly(rng, k), n)
    return rng.choice(
        [
            (torch.mm, mostly(rng, a, a.float(), many[0]), b),
            (torch.bmm, *many),
            (torch.addmm, mostly(rng, c, c.float()), a, b),
            (F.linear, many[0], b.T, c),
            (torch.matmul, rng.choice([a, many[0]]), rng.choice([b, many[1]])),
            (torch.einsum, "bmk,bkn->nbm", *many),
        ]
    )


def convolution(rng, dtype=torch.bfloat16):
    axes = rng.choice([1, 2, 2, 3])
    groups, inputs, outputs = (rng.choice([1, 1, 2, 3]) for _ in range(3))
    sizes = rng.choice([[1], [1, 2, 3], [3, 4, 6], [12]])
    extents = rng.choices(sizes, k=axes)
    # Each window meets the input. oneDNN can crash on one that lies wholly in the padding.
    pads = rng.choice([[0], [0, 1]])
    sizes = [2, 3] if 1 in pads else [1, 1, 2, 3]
    window = [mostly(rng, min(n + max(pads), rng.choice(sizes)), 9) for n in extents]
    gaps = [1] if 1 in pads and 1 in extents else [1, 1, 1, 2]
    batch = mostly(rng, rng.choice([1, 2]), 0)
    x = tensor(rng, batch, mostly(rng, groups * inputs), *extents, dtype=dtype)
    weight = tensor(rng, mostly(rng, groups * outputs), inputs, *window, dtype=dtype)
    bias = rng.choice([None, tensor(rng, mostly(rng, groups * outputs), dtype=dtype)])
    stride, padding, dilation = (
        rng.choices(mostly(rng, usual, [-1]), k=rng.choice([1, axes]))
        for usual in ([1, 1, 2], pads, gaps)
    )
    groups = mostly(rng, groups, 0, 5)
    return torch.convolution, x, weight, bias, stride, padding, dilation, False, [0], groups


def attention(rng):
    batch, key_heads, sharing = (rng.choice([1, 2, 3]) for _ in range(3))
    queries, keys, size = (extent(rng) or 1 for _ in range(3))
    scores = (batch, key_heads * sharing, queries, keys)
    q = tensor(rng, *scores[:3], size, dense_rows=mostly(rng, True, False))
    if q.stride(3) == 1 and torch.empty_like(q).stride(3) != 1:
        q = q.contiguous()  # PyTorch's own kernel would leave a part of its result unwritten.
    k = tensor(rng, mostly(rng, batch, 1), key_heads, keys, size, dense_rows=True)
    v = tensor(rng, *k.shape[:3], mostly(rng, size), dense_rows=True)
    mask_shape = [rng.choice([1, mostly(rng, n), n]) for n in scores][rng.choice([0, 0, 1, 2]) :]
    mask = tensor(rng, *mask_shape, dense_rows=rng.random() < 0.9)
    options = {
        "attn_mask": rng.choice([None, None, mask, mask.float(), mask >= 0]),
        "scale": rng.choice([None, 0.3]),
        "enable_gqa": mostly(rng, sharing > 1, False),
    }
    options["is_causal"] = options["attn_mask"] is None and rng.random() < 0.5
    return lambda *a: F.scaled_dot_product_attention(*a, **options), q, k, v


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except RuntimeError as error:
        return str(error).splitlines()[0]


def describe(y):
    """All that a program can learn of a result, but for its values."""
    if isinstance(y, str):
        return y
    storage = y.untyped_storage()
    return y.shape, y.stride(), y.storage_offset(), y.dtype, storage.nbytes(), storage.resizable()


@pytest.mark.parametrize(
    ("draw", "tolerance"), [(product, 0), (convolution, 0), (attention, 2**-6)]
)
def test_random_calls_give_pytorchs_values_layouts_and_errors(draw, tolerance, kernel_runs):
    calls = [draw(random.Random(seed)) for seed in range(CASES)]
    plain = [outcome(*call) for call in calls]
    with enabled():
        for seed, (call, expected) in enumerate(zip(calls, plain, strict=True)):
            actual = outcome(*call)
            assert describe(actual) == describe(expected), f"seed {seed}"
            if not isinstance(expected, str):
                assert torch.allclose(actual, expected, rtol=0, atol=tolerance), f"seed {seed}"
    assert sum(kernel_runs) > CASES / 3


def test_layouts_are_those_of_onednn_too(monkeypatch):
    """PyTorch gives oneDNN bf16 only on some CPUs, but f32 on all."""
    monkeypatch.setattr(anybf16.torch, "_suits", lambda rank, x, *_: x.numel() > 0)
    monkeypatch.setattr(anybf16._core, "_torch_convolution", lambda *_: None)
    for seed in range(CASES):
        function, *arguments = convolution(random.Random(seed), torch.float32)
        expected = outcome(function, *arguments)
        if not isinstance(expected, str) and expected.numel() > 0:
            assert anybf16.torch._convolution(*arguments).stride() == expected.stride(), seed


def ones(*shape):
    return torch.ones(shape, dtype=torch.bfloat16)


OPERATORS = {
    "mm": lambda x: x[0, 0] @ x[0, 1],
    "bmm": lambda x: x[0] @ x[1],
    "addmm": lambda x: torch.addmm(x[0, 0, 0], x[0, 0], x[0, 1]),
    "conv1d": lambda x: F.conv1d(x[0], x[1, :, :, :3]),
    "conv2d": lambda x: F.conv2d(x, x[:, :, :2, :2]),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
}


def grown(operator, x):
    y = operator(x)
    return y.resize_(10 * y.numel()).fill_(3)


def reused_as_out(operator, x):
    return torch.cat([x] * 3, out=operator(x).resize_(0))


def freed(operator, x):
    return torch.tensor(operator(x).untyped_storage().resize_(0).nbytes())


def changed_in_place(operator, x):
    y = operator(x.requires_grad_())
    return torch.tensor([y._is_view(), y._version, y.mul_(2).requires_grad])


def in_inference_mode(operator, x):
    with torch.inference_mode():
        return torch.tensor(operator(x).is_inference())


def on_another_default_device(operator, x):
    with torch.device("meta"):
        return operator(x)


def unaligned(operator, x):
    memory = torch.frombuffer(bytearray(x.nbytes + 1), dtype=x.dtype, offset=1)
    return operator(memory.view(x.shape).copy_(x))


class Logged(torch.Tensor):
    """A subclass that keeps its values in its memory, and logs what is done to it."""

    log = []  # noqa: RUF012

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.log.append(function)
        return super().__torch_function__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        with torch._C._DisableTorchDispatch():
            return function(*args, **(kwargs or {}))


def on_a_subclass(operator, x):
    Logged.log.clear()
    operator(torch.Tensor._make_subclass(Logged, x))
    return torch.tensor(len(Logged.log))


PROGRAMS = {
    **{f.__name__: f for f in (grown, reused_as_out, freed, changed_in_place, in_inference_mode)},
    **{f.__name__: f for f in (on_another_default_device, unaligned, on_a_subclass)},
    "shared": lambda operator, x: operator(x).share_memory_(),
    "negated view": lambda operator, x: operator(torch._neg_view(x)),
    "vmap": lambda operator, x: torch.vmap(operator)(torch.stack([x, -x])),
    "grad": lambda operator, x: torch.func.grad(lambda x: operator(x).sum())(x),
    "functionalize": lambda operator, x: torch.func.functionalize(operator)(x),
    "autocast": lambda operator, x: torch.autocast("cpu")(operator)(x.float()),
}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_run_as_on_plain_pytorch(program, operator, kernel_runs):
    expected = PROGRAMS[program](OPERATORS[operator], ones(2, 2, 4, 4))
    with enabled():
        actual = PROGRAMS[program](OPERATORS[operator], ones(2, 2, 4, 4))
    torch.testing.assert_close(actual, expected, check_stride=True)
    assert any(kernel_runs) == (program != "unaligned")


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no tracer")
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("operator", OPERATORS)
def test_a_traced_program_computes_on_new_inputs(operator):
    x = ones(2, 2, 4, 4)
    with enabled():
        actual = torch.jit.trace(OPERATORS[operator], x)(2 * x)
    assert torch.equal(actual, OPERATORS[operator](2 * x))


@pytest.mark.filterwarnings("error::UserWarning")
def test_torch_compile_does_not_trace_our_kernels(kernel_runs):
    @torch.compiler.disable(recursive=False)
    def uncompiled(x):
        return F.conv2d(x @ x, x)

    graphs = []
    compiled = torch.compile(lambda x: uncompiled(x), backend=lambda g, _: graphs.append(g) or g)
    with enabled():
        assert (compiled(ones(2, 2, 4, 4)) == 128).all()
    assert (graphs, kernel_runs) == ([], [True, True])


def test_a_convolution_past_our_limits_is_left_to_pytorch(kernel_runs):
    long = torch.zeros(1, 1, 2**20 + 1, dtype=torch.bfloat16).index_fill_(2, torch.tensor(5), 2)
    with enabled():
        assert F.conv1d(long, long).item() == 4
    assert kernel_runs == []


def test_a_kernel_that_fails_raises_its_error():
    limit = anybf16.get_memory_limit()
    anybf16.set_memory_limit(1)
    try:
        with enabled(), pytest.raises(anybf16.Error, match="out of memory"):
            F.conv2d(ones(1, 8, 64, 64), ones(8, 8, 3, 3))
    finally:
        anybf16.set_memory_limit(limit)
