"""What SQL cannot show: how often kernels run, and on which rows."""

import pyarrow as pa
import pytest

from msq.environment import Environment
from msq.functions import Evaluator, call, can_fail, cast, describe, strings
from msq.plan.expr import Column, Literal
from msq.session import Session
from msq.settings import Settings
from segments import columns
from segments.batch import Batch
from segments.errors import Error
from segments.types import BIGINT, DOUBLE, VARCHAR

SESSION = Session(None, Settings(), "id", 0, Environment("."))
TEXT, NUMBER = Column("text#1", VARCHAR), Column("number#2", BIGINT)


def sql(name, *args):
    types = {int: BIGINT, float: DOUBLE, str: VARCHAR}
    return call(
        name, [Literal(a, types[type(a)]) if type(a) in types else a for a in args], SESSION
    )


def coded(codes, dictionary):
    column = pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), dictionary)
    return Batch({TEXT.name: column}, len(codes))


def words(*values):
    return columns.from_values(values, VARCHAR)


@pytest.fixture
def measured(monkeypatch):
    """The number of values in each call of LENGTH's kernel."""
    counts, lengths = [], strings._lengths
    monkeypatch.setattr(strings, "_lengths", lambda text: counts.append(len(text)) or lengths(text))
    return counts


def test_a_dictionary_is_worked_through_once_for_all_its_batches(measured):
    evaluator, expr, dictionary = Evaluator(), sql("LENGTH", TEXT), words("a", "bb")
    assert evaluator.evaluate(expr, coded([0, 1, 1], dictionary)).to_pylist() == [1, 2, 2]
    assert evaluator.evaluate(expr, coded([1, 0, 0], dictionary)).to_pylist() == [2, 1, 1]
    assert evaluator.evaluate(expr, coded([0, 0], words("ccc"))).to_pylist() == [3, 3]
    assert measured == [2, 1]


def test_a_dictionary_larger_than_the_rows_is_not_worked_through(measured):
    batch = coded([7, 70], words(*map(str, range(1000))))
    assert Evaluator().evaluate(sql("LENGTH", TEXT), batch).to_pylist() == [1, 2]
    assert measured == [2]


def test_shared_parts_are_computed_once(measured):
    exprs = [sql("+", sql("LENGTH", TEXT), step) for step in (1, 2)]
    results = Evaluator().evaluate_all(exprs, Batch({TEXT.name: words("a", "bb")}, 2))
    assert [result.to_pylist() for result in results] == [[2, 3], [3, 4]]
    assert measured == [2]


def test_a_slow_test_skips_the_rows_that_a_quick_one_rejects(measured):
    both = sql("AND", sql(">", sql("LENGTH", TEXT), 1), sql("<", NUMBER, 2))
    batch = Batch({TEXT.name: words("a", *["bb"] * 99), NUMBER.name: pa.array(range(100))}, 100)
    assert Evaluator().matches(both, batch).nonzero()[0].tolist() == [1]
    assert measured == [2]


def test_only_values_that_rows_use_can_raise():
    expr, dictionary = sql("/", 6, cast(TEXT, BIGINT, SESSION)), words("0", "2")
    evaluator = Evaluator()
    assert evaluator.evaluate(expr, coded([1, None, 1], dictionary)).to_pylist() == [3, None, 3]
    with pytest.raises(Error, match="Division by zero"):
        evaluator.evaluate(expr, coded([1, 0, 1], dictionary))


def test_a_filter_does_not_raise_for_rows_that_a_null_test_rejects():
    guarded = sql("AND", sql("=", TEXT, "a"), sql(">", sql("/", 6, NUMBER), 0))
    batch = Batch({TEXT.name: words("a", None), NUMBER.name: pa.array([1, 0])}, 2)
    assert Evaluator().matches(guarded, batch).tolist() == [True, False]


def test_case_over_few_values_gives_one_dictionary_for_all_batches():
    expr, evaluator = sql("CASE", sql(">", NUMBER, 0), "up", TEXT), Evaluator()
    batch = coded([0, None, 1], words("a", "b")).with_columns({NUMBER.name: pa.array([0, 0, 1])})
    first, second = (evaluator.evaluate(expr, batch) for _ in range(2))
    assert first.to_pylist() == ["a", None, "up"]
    assert columns.identity(first.dictionary) == columns.identity(second.dictionary)


@pytest.mark.parametrize(
    ("expr", "fails"),
    [
        (sql("+", NUMBER, 1), True),
        (sql("+", NUMBER, 1.0), False),
        (sql("/", NUMBER, 2), False),
        (sql("/", 2, NUMBER), True),
        (sql("LEFT", TEXT, 2), False),
        (sql("LEFT", TEXT, NUMBER), True),
        (sql("REGEXP_LIKE", TEXT, "a"), False),
        (sql("REGEXP_LIKE", TEXT, TEXT), True),
    ],
)
def test_can_fail(expr, fails):
    assert can_fail(expr) == fails


def test_describe_brackets_only_where_needed():
    expr = sql("AND", sql("<", sql("*", sql("+", NUMBER, 1), 2), 9), sql("IN", TEXT, "it's", "b"))
    assert describe(expr) == "(number + 1) * 2 < 9 AND text IN ('it''s', 'b')"


def test_nested_cases_try_a_failing_branch_only_a_few_times(measured):
    expr = sql("LENGTH", sql("LEFT", TEXT, sql("-", sql("LENGTH", TEXT), 9)))
    for number in range(12):
        expr = sql("CASE", sql("=", NUMBER, number), 0, expr)
    batch = Batch({TEXT.name: words(*["a"] * 99), NUMBER.name: pa.array(range(99))}, 99)
    with pytest.raises(Error, match="length of 0 or more"):
        Evaluator().evaluate(expr, batch)
    assert len(measured) < 20


def test_text_whose_offsets_do_not_start_at_zero():
    offsets, data = columns.text_parts(words("skipped", "True", "no"))
    batch = Batch({TEXT.name: columns.from_text_parts(offsets[1:], data)}, 2)
    exprs = [sql("UPPER", TEXT), sql("LOWER", TEXT), sql("NOT", TEXT), sql("REVERSE", TEXT)]
    assert [column.to_pylist() for column in Evaluator().evaluate_all(exprs, batch)] == [
        ["TRUE", "NO"],
        ["true", "no"],
        [False, True],
        ["eurT", "on"],
    ]


def test_nesting_that_doubles_an_expression_is_refused():
    expr = NUMBER
    with pytest.raises(Error, match="50,000 operations"):
        for _ in range(40):
            expr = sql("NULLIF", expr, 1.5)
