"""What graphs mean: each node rounds, and no pass changes a bit. `run` compares with no passes."""

import anybf16
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import (
    BF16,
    assert_rounded_once,
    assert_same_bits,
    normal,
    parse,
    run,
    session,
    to_bf16,
    wide,
)

STEPS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Neg": np.negative,
    "Abs": np.abs,
    "Tanh": np.tanh,
    "Cos": np.cos,
}


@pytest.mark.parametrize("seed", range(60))
def test_random_elementwise_graphs_round_after_every_node(seed):
    rng = np.random.default_rng(seed)
    shapes = [(5, 9, 70), (5, 9, 1), (70,), (9, 1), (5, 1, 70), ()]
    feeds = {f"x{i}": normal(rng, *shapes[rng.integers(6)]) for i in range(6)}
    constants = {f"c{i}": normal(rng, *shapes[rng.integers(2, 6)]) for i in range(6)}
    values, lines = feeds | constants, []
    for i in range(rng.choice([4, 20, 120])):
        op = rng.choice(list(STEPS))
        # Mostly the latest value, for long chains.
        names = [
            list(values)[-1] if rng.random() < 0.5 else rng.choice(list(values))
            for _ in range(STEPS[op].nin)
        ]
        values[f"v{i}"] = to_bf16(STEPS[op](*(wide(values[name]) for name in names)))
        lines.append(f"v{i} = {op}({', '.join(names)})")
    wanted = [list(values)[-1], list(values)[-3]]
    inputs, outputs = (
        ", ".join(f"bfloat16[] {name}" for name in names) for names in (feeds, wanted)
    )
    model = parse(f"g ({inputs}) => ({outputs}) {{ {' '.join(lines)} }}", **constants)
    for got, name in zip(run(model, **feeds), wanted, strict=True):
        np.testing.assert_array_equal(wide(got), wide(values[name]), strict=True)


@pytest.mark.parametrize("seed", range(100))
def test_random_chains_of_views_and_copies_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    dtype, name = [
        (BF16, "bfloat16"),
        (np.int8, "int8"),
        (np.float32, "float"),
        (np.int64, "int64"),
    ][seed % 4]
    x = value = rng.integers(-100, 100, rng.choice([2, 6, 20, 36], 3)).astype(dtype)
    lines, constants = ["v0 = Identity(x)"], {}
    for i in range(6):
        axis, step = int(rng.integers(3)), int(rng.choice([-3, -1, 1, 2]))
        order = rng.permutation(3).tolist()
        shape = [value.shape[a] for a in order]
        start, end = (1, 99) if step > 0 else (-1, -99)
        pads = rng.integers(0, 3, 6)
        picks = rng.integers(-value.shape[axis], max(value.shape[axis], 1), 4 if value.size else 0)
        op, operands, value = [
            (f"Transpose<perm={order}>", [], value.transpose(order)),
            ("Reshape<allowzero=1>", [shape], value.reshape(shape)),
            (
                "Slice",
                [[start], [end], [axis], [step]],
                value[(slice(None),) * axis + (slice(start, end, step),)],
            ),
            (f"Concat<axis={axis}>", [value], np.concatenate([value, value], axis)),
            ("Pad", [pads], np.pad(value, pads.reshape(2, 3).T)),
            (f"Gather<axis={axis}>", [picks], value.take(picks, axis)),
        ][rng.integers(6)]
        named = {f"c{i}_{j}": operand for j, operand in enumerate(operands)}
        constants |= named
        lines.append(f"v{i + 1} = {op}({', '.join([f'v{i}', *named])})")
    model = parse(f"g ({name}[] x) => ({name}[] v6) {{ {' '.join(lines)} }}", **constants)
    assert_same_bits(run(model, x=x)[0], value)


def test_a_scatter_leaves_other_views_of_its_operand_alone():
    model = parse(
        """g (float[4] x) => (float[2] before, float[4] twice, float[4] of_input, float[4] of_constant) {
          t = Neg(x)
          before = Slice(t, zero, two)
          once = ScatterElements(t, zero, nine)
          twice = ScatterElements(once, two, nine)
          of_input = ScatterElements(x, zero, nine)
          first = Slice(before, zero, one)
          of_constant = ScatterElements<reduction="add">(table, two, first)
        }""",
        zero=[0],
        one=[1],
        two=[2],
        nine=np.float32([9]),
        table=np.zeros(4, np.float32),
    )
    x = np.float32([1, 2, 3, 4])
    loaded = session(model)
    for _ in range(2):
        outputs = [y.tolist() for y in loaded.run(None, {"x": x})]
        assert outputs == [[-1, -2], [9, -2, 9, -4], [9, 2, 3, 4], [0, 0, -1, 0]]
    assert x.tolist() == [1, 2, 3, 4]


def test_outputs_share_no_memory_with_inputs_constants_or_each_other():
    model = parse(
        "g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d) { a = Identity(x) b = Identity(w) c = Neg(x) d = Identity(c) }",
        w=np.float32([3, 4]),
    )
    x = np.float32([1, 2])
    loaded = session(model)
    for _ in range(2):
        for y, expected in zip(
            loaded.run(None, {"x": x}), [[1, 2], [3, 4], [-1, -2], [-1, -2]], strict=True
        ):
            assert y.tolist() == expected
            y[:] = 0


def test_a_local_function_rounds_at_each_node_and_takes_attributes():
    model = parse(
        """g (bfloat16[1] x) => (bfloat16[1] a, bfloat16[1] b) {
          a = local.AddAndUndo(x)
          b = local.AddAndUndo<step=2.0>(x)
        }
        <domain: "local", opset_import: ["" : 23]>
        AddAndUndo <step: float = 1.0> (x) => (y) {
          wide = Constant<value_float: float = @step>()
          narrow = CastLike(wide, x)
          sum = Add(x, narrow)
          y = Sub(sum, x)
        }"""
    )
    assert wide(run(model, x=np.array([256], BF16))).ravel().tolist() == [0, 2]


def test_one_weight_serves_products_and_other_operators():
    rng = np.random.default_rng(0)
    w, x = normal(rng, 40, 40), normal(rng, 3, 40)
    model = parse(
        """g (bfloat16[3, 40] x, int64[1] i) => (bfloat16[] a, bfloat16[] b, bfloat16[] c, float[] d) {
          a = MatMul(x, w)
          b = Gemm<transB=1>(x, w)
          c = Gather(w, i)
          d = Cast<to=1>(w)
        }""",
        w=w,
    )
    a, b, c, d = run(model, x=x, i=np.array([7]))
    assert_rounded_once(a, wide(x) @ wide(w))
    assert_rounded_once(b, wide(x) @ wide(w).T)
    assert_same_bits(c, w[7:8])
    assert_same_bits(d, w.astype(np.float32))


@pytest.mark.parametrize(
    ("x_type", "scale_type", "y_type"),
    [
        ("bfloat16", "float", "float"),
        ("float", "bfloat16", "float"),
        ("float", "bfloat16", "bfloat16"),
        ("bfloat16", "float", "bfloat16"),
    ],
)
def test_rms_normalization_takes_mixed_types_and_gives_the_declared_one(x_type, scale_type, y_type):
    rng = np.random.default_rng(0)
    dtypes = {"bfloat16": BF16, "float": np.float32}
    x, scale = normal(rng, 5, 100), normal(rng, 100)
    model = parse(
        f"g ({x_type}[] x, {scale_type}[] s) => ({y_type}[] y) {{ y = RMSNormalization(x, s) }}"
    )
    (y,) = run(model, x=x.astype(dtypes[x_type]), s=scale.astype(dtypes[scale_type]))
    exact = wide(x) / np.sqrt((wide(x) ** 2).mean(1, keepdims=True) + 1e-5) * wide(scale)
    assert y.dtype == dtypes[y_type]
    np.testing.assert_allclose(wide(y), exact, rtol=2**-8 if y_type == "bfloat16" else 1e-6)


def test_the_exponent_of_pow_keeps_its_own_type():
    x = np.array([2, 30, 1000], BF16)
    for exponent in (np.float32(1.003), np.float32([2]), np.float32(2), np.int64(3)):
        model = parse("g (bfloat16[3] x) => (bfloat16[3] y) { y = Pow(x, e) }", e=exponent)
        assert_same_bits(run(model, x=x)[0], to_bf16(wide(x) ** wide(exponent)))


def test_long_causal_attention_rounds_once_and_a_query_that_sees_nothing_gives_zeros():
    rng = np.random.default_rng(0)
    q, k, v = normal(rng, 1, 4, 700, 16), normal(rng, 1, 2, 700, 16), normal(rng, 1, 2, 700, 24)
    mask = (np.arange(700) >= 3)[None]
    model = parse(
        "g (bfloat16[] q, bfloat16[] k, bfloat16[] v, bool[] m) => (bfloat16[] y) { y = Attention<is_causal=1>(q, k, v, m) }"
    )
    weights = np.exp(wide(q) @ wide(k).repeat(2, 1).mT / 4) * np.tri(700) * mask
    exact = weights @ wide(v).repeat(2, 1) / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    assert_rounded_once(run(model, q=q, k=k, v=v, m=mask)[0], exact)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
        ("ab,ab->", [(3, 1), (3, 4)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    rng = np.random.default_rng(0)
    feeds = {f"x{i}": normal(rng, *shape) for i, shape in enumerate(shapes)}
    inputs = ", ".join(f"bfloat16[] {name}" for name in feeds)
    model = parse(
        f'g ({inputs}) => (bfloat16[] y) {{ y = Einsum<equation="{equation}">({", ".join(feeds)}) }}'
    )
    assert_rounded_once(
        run(model, **feeds)[0], np.asarray(np.einsum(equation, *map(wide, feeds.values())))
    )


@pytest.mark.parametrize(
    "node",
    [
        "Conv<pads=[1, 1]>(x, w)",
        "MaxPool<kernel_shape=[2]>(x)",
        "AveragePool<kernel_shape=[2]>(x)",
        "GlobalAveragePool(x)",
        "MatMul(x, square)",
        "Softmax(x)",
        "LayerNormalization(x, row)",
        "InstanceNormalization(x, row, row)",
        "BatchNormalization(x, row, row, row, row)",
        "ReduceSum(x, zero)",
        "ReduceMean(x, one)",
        "CumSum(x, axis)",
        "Concat<axis=0>(x, w)",
        "Gather<axis=1>(x, one)",
        "Tile(x, twos)",
        "Trilu(x)",
        "Add(x, row)",
        "Attention<q_num_heads=1, kv_num_heads=1>(x, x, x)",
    ],
)
def test_operators_take_an_empty_batch(node):
    ones = np.ones((4, 4, 4), np.float32)
    model = parse(
        f"g (float[n, 4, 4] x) => (float[] y) {{ y = {node} }}",
        w=ones,
        square=ones[0],
        row=ones[0, 0],
        zero=[0],
        one=[1],
        axis=0,
        twos=[2, 2, 2],
    )
    (with_one,), (with_two,) = (
        ReferenceEvaluator(model).run(None, {"x": ones[:n]}) for n in (1, 2)
    )
    (y,) = run(model, x=ones[:0])
    # Each extent is linear in the batch size.
    assert y.shape == tuple(2 * np.array(with_one.shape) - with_two.shape)
    assert np.isin(y, (0, 1)).all()


def test_subgraphs_see_outer_values_and_only_the_taken_branch_runs():
    model = parse(
        """g (bfloat16[2] x, int64 n, bool good) => (bfloat16[2] last, bfloat16[n, 2] all) {
          last, all = Loop(n, "", x) <body = step (int64 i, bool go, bfloat16[2] v) => (bool more, bfloat16[2] next, bfloat16[2] seen) {
            more = Identity(go)
            seen = Identity(v)
            next = If(good) <
              then_branch = yes () => (bfloat16[2] sum) { sum = Add(v, x) },
              else_branch = no () => (bfloat16[2] bad) { bad = Gather(w, far) }>
          }>
        }""",
        w=np.ones(2, BF16),
        far=[5, 5],
    )
    last, steps = run(model, x=np.array([1, 2], BF16), n=np.array(3), good=np.array(True))
    assert wide(last).tolist() == [4, 8]
    assert wide(steps).tolist() == [[1, 2], [2, 4], [3, 6]]


@pytest.mark.parametrize(("rows", "size"), [(2, 1), (33, 7), (1000, 300)])
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 40)])
def test_an_embedding_that_is_also_the_output_matrix(rows, size, shape):
    rng = np.random.default_rng(rows)
    table = normal(rng, rows, size)
    model = parse(
        """g (int64[] tokens, bfloat16[1, k] x) => (embedded, logits) {
            embedded = Gather(table, tokens)
            weights = Transpose(table)
            logits = MatMul(x, weights)
        }""",
        table=table,
    )
    tokens = np.asarray(rng.integers(-rows, rows, shape)).T
    x = normal(rng, 1, size)
    embedded, logits = run(model, tokens=tokens, x=x)
    assert_same_bits(embedded, table[tokens, ...])
    assert_rounded_once(logits, wide(x) @ wide(table).T)
    with pytest.raises(anybf16.Error, match=f"index {rows}"):
        run(model, tokens=np.array([rows]), x=x)


@pytest.mark.parametrize("seed", range(40))
def test_fused_attention_has_the_bits_of_its_parts(seed):
    """Asking for the scores makes the parts run."""
    rng = np.random.default_rng(seed)
    queries, past = rng.choice([1, 2, 13, 70]), rng.choice([0, 1, 250, 600])
    heads, group, size, value_size = rng.integers(1, [3, 5, 80, 80])
    shapes = [(heads * group, queries, size), (heads, queries, size), (heads, queries, value_size)]
    shapes += [(heads, past, size), (heads, past, value_size)]
    feeds = {name: normal(rng, 2, *shape) for name, shape in zip("qkvab", shapes, strict=True)}
    if seed % 5 == 0:
        feeds["v"][0, 0, -1, 0] = np.inf
    mask = [
        None,
        rng.random((queries, past + queries)) < 0.3,
        normal(rng, 2, 1, 1, past + queries),
    ][seed % 3]
    node = f"""Attention <is_causal = {seed % 2}> (q, k, v, {'""' if mask is None else "mask"}, a, b)"""
    inputs = ", ".join(f"bfloat16[] {name}" for name in feeds)
    constants = {} if mask is None else {"mask": mask}
    fused, parts = (
        run(parse(f"g ({inputs}) => (y) {{ y, ks, vs{scores} = {node} }}", **constants), **feeds)[0]
        for scores in ("", ", scores")
    )
    assert_same_bits(fused, parts)


def test_nodes_that_only_look_alike_are_not_merged():
    model = parse("""g (float[2, 2] x) => (a, b, c, d) {
      a = Softmax <axis = 0> (x)
      b = Softmax <axis = 1> (x)
      c = Softmax <axis = 0> (x)
      d = LogSoftmax <axis = 0> (x)
    }""")
    x = np.log(np.array([[1, 3], [1, 1]], np.float32))
    down, across = np.array([[0.5, 0.75], [0.5, 0.25]]), [[0.25, 0.75], [0.5, 0.5]]
    np.testing.assert_allclose(run(model, x=x), [down, across, down, np.log(down)], rtol=1e-6)


@pytest.mark.parametrize("batch", [1, 128])
def test_a_hidden_infinite_value_spoils_the_same_rows_in_any_batch(batch):
    x = np.ones((batch, 1, 100, 2), BF16)
    v = x.copy()
    v[0, 0, -1] = np.inf
    model = parse(
        "g (bfloat16[] x, bfloat16[] v) => (y) { y = Attention <is_causal = 1> (x, x, v) }"
    )
    (y,) = run(model, x=x, v=v)
    np.testing.assert_array_equal(wide(y[0, 0, :, 0]), [np.nan] * 99 + [np.inf])


@pytest.mark.parametrize("declared", ["[2, 3]", "[n, 3]", "[]"])
@pytest.mark.parametrize(("trips", "go"), [(0, True), (3, False)])
def test_a_loop_that_never_runs_keeps_the_shapes_of_its_outputs(trips, go, declared):
    model = parse(f"""g (int64 trips, bool go, bfloat16[n, 3] x) => (last, all) {{
        last, all = Loop(trips, go, x) <body = b (int64 i, bool c, v) => (bool d, w, bfloat16{declared} s) {{
            d = Identity(c)  w = Add(v, v)  s = Mul(w, x)
        }}>
    }}""")
    x = np.ones((2, 3), BF16)
    last, collected = run(model, trips=np.array(trips), go=np.array(go), x=x)
    assert_same_bits(last, x)
    assert_same_bits(collected, np.empty((0, 2, 3), BF16))


@pytest.mark.parametrize(
    "nodes",
    [
        "one = Unsqueeze(i, zero)  s = Gather(x, one)",
        's = Loop("", yes, x) <body = endless (int64 j, bool e, u) => (bool f, t) { f = Identity(e)  t = Neg(u) }>',
    ],
    ids=["fails", "never ends"],
)
def test_a_loop_that_never_runs_does_not_mind_what_its_body_would_do(nodes):
    model = parse(
        f"""g (int64 trips, bfloat16[0, 3] x) => (all) {{
          all = Loop(trips, "") <body = b (int64 i, bool c) => (bool d, bfloat16[n, 3] s) {{ d = Identity(c)  {nodes} }}>
        }}""",
        zero=[0],
        yes=True,
    )
    assert run(model, trips=np.array(0), x=np.empty((0, 3), BF16))[0].shape == (0, 0, 3)


def test_a_scan_of_nothing_keeps_the_shapes_of_its_outputs():
    model = parse("""g (bfloat16[3] first, bfloat16[0, 2, 3] x) => (last, all) {
        last, all = Scan(first, x) <num_scan_inputs = 1, scan_output_axes = [1],
            body = b (state, item) => (next, out) { next = Neg(state)  out = Add(state, item) }>
    }""")
    assert run(model, first=np.ones(3, BF16), x=np.empty((0, 2, 3), BF16))[1].shape == (2, 0, 3)


@pytest.mark.parametrize(
    ("equation", "extents"),
    [
        ("ij,kl,jk->il", {"i": 600, "j": 600, "k": 600, "l": 600}),
        ("ij,kl,mn,jk,lm->in", dict.fromkeys("ijklmn", 600)),
        ("ij,jk,k->i", {"i": 200_000, "j": 2, "k": 200_000}),
        ("ij,jk,kl->il", {"i": 200_000, "j": 2, "k": 200_000, "l": 2}),
    ],
)
def test_einsum_takes_a_cheap_order_whatever_the_rows(equation, extents):
    """From left to right, each of these would need over 100 GB."""
    rng = np.random.default_rng(0)
    terms = equation.partition("->")[0].split(",")
    feeds = {term: normal(rng, *(extents[c] for c in term)) for term in terms}
    inputs = ", ".join(f"bfloat16[] {term}" for term in terms)
    model = parse(
        f'g ({inputs}) => (y) {{ y = Einsum<equation = "{equation}">({", ".join(terms)}) }}'
    )
    (y,) = run(model, **feeds)
    assert_rounded_once(y, np.einsum(equation, *map(wide, feeds.values()), optimize="optimal"))
    assert_same_bits(run(model, **feeds | {"ij": feeds["ij"][:1]})[0], y[:1])
