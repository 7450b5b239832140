"""Computes expressions over batches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import pyarrow as pa

from msq.functions import per_value
from msq.functions.frames import Compute, Frame, Step
from msq.functions.parameters import Parameter
from msq.functions.per_distinct import PerCombination, PerDistinct
from msq.functions.registry import Function, function
from msq.plan.expr import Call, Column, Expr, Literal, conjuncts, walk
from segments import columns
from segments.batch import Batch
from segments.errors import Error
from segments.kernel import Vector
from segments.types import BOOLEAN, JSON, VARCHAR

_TEXT = (VARCHAR, JSON)


class Evaluator:
    """One for each task. It compiles an expression once, and remembers work on dictionaries."""

    def __init__(self) -> None:
        self._by_identity: dict[int, tuple[Expr, Step]] = {}
        self._by_shape: dict[Hashable, Step] = {}
        self._filters: dict[int, tuple[Expr, Expr]] = {}

    def evaluate(self, expr: Expr, batch: Batch) -> pa.Array:
        if isinstance(expr, Column):
            return batch[expr.name]
        return self.evaluate_all((expr,), batch)[0]

    def evaluate_all(self, exprs: Iterable[Expr], batch: Batch) -> list[pa.Array]:
        """A column for each expression. Parts that they share are computed once."""
        if not batch.rows:
            return [pa.nulls(0, expr.type.arrow) for expr in exprs]
        frame = Frame(batch.columns, batch.rows)
        return [frame.get(self._step(expr)) for expr in exprs]

    def matches(self, predicate: Expr, batch: Batch) -> Vector:
        """True for each row where the predicate is neither false nor NULL."""
        if isinstance(predicate, Call) and predicate.function == "AND":
            known = self._filters.get(id(predicate))
            if known is None:
                known = self._filters[id(predicate)] = predicate, _as_filter(predicate)
            predicate = known[1]
        return columns.truth(self.evaluate(predicate, batch))

    def _step(self, expr: Expr) -> Step:
        known = self._by_identity.get(id(expr))
        if known is not None:
            return known[1]
        args = tuple(map(self._step, expr.args)) if isinstance(expr, Call) else ()
        shape = (expr.function, args, expr.type) if isinstance(expr, Call) else expr
        step = self._by_shape.get(shape)
        if step is None:
            step = self._by_shape[shape] = self._compile(expr, args)
        self._by_identity[id(expr)] = expr, step  # Holding it keeps its id from being reused.
        return step

    def _compile(self, expr: Expr, args: tuple[Step, ...]) -> Step:
        if isinstance(expr, Column):
            return Step(expr, lambda frame: frame.column(expr.name), frozenset([expr]))
        if isinstance(expr, Literal):
            return Step(expr, lambda frame: columns.repeated(expr.value, expr.type, frame.rows))
        reads = frozenset[Column]().union(*(arg.reads for arg in args))
        if per_value.mapped_positions(expr):
            return Step(expr, self._for_each_value(expr), reads)
        entry = function(expr.function)
        compute = entry.body(expr, *args) if entry.style == "form" else _applied(entry, expr, args)
        source = self._text_source(reads, args)
        if source is not None and expr.function != "IS NULL":
            compute = PerDistinct(source, compute)
        elif len(reads) > 1 and entry.style != "form" and all(r.type in _TEXT for r in reads):
            compute = PerCombination([self._step(read) for read in reads], compute)
        return Step(expr, compute, reads)

    def _text_source(self, reads: frozenset[Column], args: tuple[Step, ...]) -> Step | None:
        """The one text input that a call depends on, if there is just one."""
        if len(reads) == 1 and (column := next(iter(reads))).type in _TEXT:
            return self._step(column)
        varying = {arg for arg in args if not isinstance(arg.expr, Literal)}
        if len(varying) == 1 and (only := varying.pop()).expr.type in _TEXT:
            return only
        return None

    def _for_each_value(self, call: Call) -> Compute:
        body, lists, others = per_value.scalar_form(call)
        list_steps, other_steps = list(map(self._step, lists)), list(map(self._step, others))
        calls = (part for part in walk(body) if isinstance(part, Call))
        is_strict = all(function(part.function).strict for part in calls)
        is_alone = len(lists) == 1 and not others
        inner = Evaluator()

        def compute(frame: Frame) -> pa.Array:
            inputs = list(map(frame.get, list_steps))
            if is_alone and not is_strict and call.type == BOOLEAN:
                return per_value.for_any(partial(inner.evaluate, body), *inputs)
            if is_alone and is_strict:
                values, starts = per_value.in_place(*inputs)
            else:
                values, starts = per_value.spread(inputs, list(map(frame.get, other_steps)))
            return per_value.collected(inner.evaluate(body, values), starts, call.type)

        return compute


def _as_filter(conjunction: Call) -> Call:
    return Call("ALL TRUE", tuple(conjuncts(conjunction)) or conjunction.args, conjunction.type)


def _applied(entry: Function, call: Call, args: tuple[Step, ...]) -> Compute:
    kernel = partial(entry.body, call=call) if entry.typed else entry.body
    parameters = entry.parameters_for(len(args))
    # A kernel learns the number of rows from a column, so one constant may have to become one.
    needs_column = all(isinstance(arg.expr, Literal) for arg in args)
    readers = []
    for taken, arg in zip(parameters, args, strict=True):
        readers.append(_reader(taken, arg, entry.dictionaries, needs_column))
        needs_column = needs_column and taken.passed_as == "value"
    return lambda frame: kernel(*[read(frame) for read in readers])


def _reader(taken: Parameter, arg: Step, dictionaries: bool, as_column: bool) -> Compute:
    if isinstance(arg.expr, Literal):
        value: Any = arg.expr.value
        if taken.passed_as == "value":
            return _always(value if taken.parse is None or value is None else taken.parse(value))
        if taken.passed_as == "operand" and not as_column:
            return _always(arg.scalar)
    if dictionaries:
        return lambda frame: frame.get(arg)
    return lambda frame: frame.plain(arg)


def _always(value: Any) -> Callable[[Frame], Any]:
    return lambda _: value


def fold_call(call: Call) -> Expr:
    """A call's value, if its arguments are literals that decide it."""
    entry = function(call.function)
    if entry.strict and entry.simplify is None:
        for taken, arg in zip(entry.parameters_for(len(call.args)), call.args, strict=True):
            if isinstance(arg, Literal) and arg.value is None and taken.default is None:
                return Literal(None, call.type)
    if all(isinstance(arg, Literal) for arg in call.args):
        try:
            column = Evaluator().evaluate(call, Batch({}, 1))
        except Error:  # It raises again if a row reaches it.
            return call
        return Literal(columns.to_values(column)[0], call.type)
    if entry.simplify is None or per_value.mapped_positions(call):
        return call
    return entry.simplify(call)


def fold(expr: Expr) -> Expr:
    """The expression with every constant part replaced by its value."""
    if not isinstance(expr, Call):
        return expr
    return fold_call(Call(expr.function, tuple(map(fold, expr.args)), expr.type))
