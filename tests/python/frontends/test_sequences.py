"""Sequences and optionals, beyond ONNX's own tests."""

import anybf16
import numpy as np
import pytest
from support import BF16, parse, run, session

X = np.arange(6, dtype=np.float32).reshape(3, 2)


def lists(outputs):
    return [[item.tolist() for item in sequence] for sequence in outputs]


def test_a_change_to_a_sequence_leaves_its_other_readers_alone():
    model = parse(
        "g (float[3,2] x) => (a, b, s) { s = SplitToSequence <keepdims = 0> (x) t = SequenceAt(s, last) a = SequenceInsert(s, t, one) b = SequenceErase(s, one) }",
        last=np.array(-1),
        one=np.array(1),
    )
    first, second, third = X.tolist()
    assert lists(session(model).run(None, dict(x=X))) == [
        [first, third, second, third],
        [first, third],
        X.tolist(),
    ]


def test_a_loop_collects_items_of_growing_length():
    model = parse(
        """g (int64 n) => (y) { e = SequenceEmpty <dtype = 7> ()
            s = Loop(n, "", e) <body = b (int64 i, bool c, seq(int64[]) before) => (bool c, seq(int64[]) after) {
                r = Range(zero, i, one) after = SequenceInsert(before, r) }>
            y = ConcatFromSequence <axis = 0> (s) }""",
        zero=np.array(0),
        one=np.array(1),
    )
    assert run(model, n=np.array(40))[0].tolist() == [j for i in range(40) for j in range(i)]


def test_lists_and_none_go_in_and_come_out_in_memory_of_their_own():
    model = session(
        parse(
            "g (optional(seq(bfloat16[N])) s) => (optional(seq(bfloat16[N])) t) { t = Identity(s) }"
        )
    )
    assert [model.get_inputs()[0].type, model.get_outputs()[0].shape] == [
        "optional(seq(tensor(bfloat16)))",
        ["N"],
    ]
    assert model.run(None, {}) == model.run(None, dict(s=None)) == [None]
    assert model.run(None, dict(s=[])) == [[]]
    assert lists(model.run(None, dict(s=list(X)))) == [X.tolist()]
    item = np.ones(3, BF16)
    assert not np.shares_memory(model.run(None, dict(s=[item]))[0][0], item)
    with pytest.raises(anybf16.Error, match="a sequence must be a list"):
        model.run(None, dict(s=item))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(s)", "expected a tensor, got a sequence of 3 float32"),
        ("y = SequenceLength(x)", "expected a sequence, got float32"),
        ("y = SequenceAt(s, three)", "position 3 is out of range for a sequence of 3"),
        ("y = SequenceInsert(s, three)", "a sequence of float32 cannot hold int64"),
        ("o = Optional <type = float[2]> () y = OptionalGetElement(o)", "the optional is empty"),
    ],
)
def test_misuse_is_named(nodes, message):
    model = parse(
        f"g (float[3,2] x) => (y) {{ s = SplitToSequence(x) {nodes} }}", three=np.array(3)
    )
    with pytest.raises(anybf16.Error, match=message):
        session(model).run(None, dict(x=X))
