import numpy as np
import onnxruntime as ort
import pytest

from tests.helpers.texts import normal, parsed
from tilepass.build.writing.lean import lean
from tilepass.model.load import Model

INTS = {"zero": 0, "one": 1, "first": [0], "second": [1], "last": [-1], "column": [-1, 1]}


def run(proto, **feeds):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def leaned(text, *runs):
    """The ops that are left, once both forms have given the same in each run."""
    proto = parsed(text, **INTS)
    made = lean(Model(proto)).proto
    for feeds in runs:
        for expected, actual in zip(run(proto, **feeds), run(made, **feeds), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    return [node.op_type for node in made.graph.node]


def assignment(data, result, column):
    """``data[:, column] = 5``, as torch exports it."""
    return (
        """
        shape@ = Shape(DATA)
        rows@ = Gather(shape@, zero)
        count@ = Cast<to = 7>(rows@)
        range@ = Range(zero, count@, one)
        upright@ = Reshape(range@, column)
        both@ = Add(upright@, COLUMN)
        size@ = Shape(both@)
        rank@ = Shape(size@)
        ones@ = ConstantOfShape<value = int64[1] {1}>(rank@)
        open@ = Mul(ones@, last)
        is_open@ = Equal(size@, open@)
        target@ = Where(is_open@, ones@, size@)
        row@ = Expand(upright@, target@)
        at@ = Expand(COLUMN, target@)
        places@ = Concat<axis = -1>(row@, at@)
        tall@ = Slice(size@, first, second)
        fives@ = ConstantOfShape<value = float[1] {5}>(tall@)
        @ = ScatterND(DATA, places@, fives@)
    """.replace("@", result)
        .replace("DATA", data)
        .replace("COLUMN", column)
    )


def test_assignments_share_their_indices_at_any_length():
    body = assignment("x", "a", "first") + assignment("a", "b", "second")
    text = f"(float[n, 3] x) => (float[n, 3] y) {{ {body} {assignment('b', 'y', 'first')} }}"
    ops = leaned(text, *({"x": normal(rows, 3)} for rows in (0, 1, 4)))
    assert [ops.count(op) for op in ("ScatterND", "Concat", "Range", "Where")] == [3, 2, 1, 0]


def test_two_sizes_with_one_name_may_differ():
    text = """(float[n] a, float[n] b) => (int64[2] y) {
        of_a = Shape(a)  of_b = Shape(b)  y = Concat<axis = 0>(of_a, of_b) }"""
    assert leaned(text, {"a": normal(2), "b": normal(3)}).count("Shape") == 2


def test_an_open_size_of_zero_asks_a_reshape_for_the_old_size():
    text = """(float[n] a, float[m] b) => (int64[1] y) {
        of_b = Shape(b)  c = Reshape(a, of_b)  of_c = Shape(c)  y = Neg(of_c) }"""
    assert "Reshape" in leaned(text, {"a": normal(2), "b": normal(0)})


@pytest.mark.parametrize("op", ["Equal(size, second)", "Equal(size, other)", "Add(size, other)"])
def test_what_is_computed_from_an_open_size_stays_open(op):
    text = f"""(float[n] a, float[m] b) => (float[1] y) {{
        size = Shape(a)  other = Shape(b)  made = {op}  y = Cast<to = 1>(made) }}"""
    leaned(text, *({"a": normal(size), "b": normal(1)} for size in (1, 2)))


def test_signals_and_noises_keep_their_nodes():
    text = """(float[n] x) => (float[n] y) {
        same = Identity(x)  a = Exp(same)  b = Exp(same)
        c = Bernoulli<dtype = 7>(x)  d = Bernoulli<dtype = 7>(x)
        apart = Sub(c, d)  noise = Cast<to = 1>(apart)  y = Sum(a, b, noise) }"""
    assert leaned(text) == [node.op_type for node in parsed(text).graph.node]


def test_outputs_and_what_a_branch_reads_keep_their_names():
    text = """(float[n] x, bool flag) => (int64[1] size, int64[1] again, int64[1] y) {
        size = Shape(x)  again = Shape(x)  third = Shape(x)
        y = If(flag) <
            then_branch = a () => (int64[1] p) { p = Neg(third) },
            else_branch = b () => (int64[1] q) { q = Identity(one_more) }> }"""
    text = text.replace("y = If", "one_more = Add(second, second)  y = If")
    leaned(text, *({"x": normal(3), "flag": np.array(flag)} for flag in (True, False)))
