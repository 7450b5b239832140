"""A SQL predicate as a condition that statistics and indexes can answer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from msq.functions import is_monotonic
from msq.functions.per_value import is_multi
from msq.plan import ranges
from msq.plan.expr import Call, Column, Expr, Literal
from msq.plan.nodes import Read
from msq.plan.preimage import preimage
from msq.plan.ranges import EVERYTHING, MIRRORED, Ranges
from segments.conditions import ALWAYS, NEVER, AllOf, AnyOf, Condition, Range, Within
from segments.types import BOOLEAN, JSON, MULTI_VALUE, SqlType

_COMPARISONS = {*MIRRORED, "=", "<>", "IS NOT DISTINCT FROM"}


class _ValueTest(Struct, frozen=True):
    """A predicate on one expression: true only within `accepted`, false only outside it."""

    subject: Expr
    accepted: Ranges
    on_null: bool | None = None  # The result where the subject is NULL.
    otherwise: bool | None = False  # The result outside the ranges.
    exact: bool = True  # Whether it is true everywhere within them.


def condition_of(predicate: Expr, reads: Iterable[Read]) -> Condition:
    """A condition on source columns that holds wherever the predicate is true."""
    return _Translator({read.column.name: read for read in reads}).rows(predicate, True, False)


def condition_on(subject: Expr, spans: Ranges, reads: Iterable[Read]) -> Condition:
    """The same for where an expression's value is in the ranges."""
    return _Translator({read.column.name: read for read in reads}).within(subject, spans, False)


def _value_test(predicate: Expr) -> _ValueTest | None:
    """The predicate as a comparison of one expression with constants, if it is that."""
    match predicate:
        case Column() if predicate.type == BOOLEAN:
            return _ValueTest(predicate, (Range(True, True),))
        case Call("IS NULL", (subject,)):
            return _ValueTest(subject, (), on_null=True)
        case Call(operator, (subject, Literal() as constant)) if operator in _COMPARISONS:
            return _comparison(subject, operator, constant)
        case Call(operator, (Literal() as constant, subject)) if operator in _COMPARISONS:
            return _comparison(subject, MIRRORED.get(operator, operator), constant)
        case Call("=" | "<>" as operator, (subject, other)) if subject == other:
            # How the binder spells a comparison that only NULL can change, such as `count = 2.5`.
            return _ValueTest(subject, EVERYTHING if operator == "=" else ())
        case Call("IN", (subject, *candidates)) if _has_order(subject.type):
            values = [each.value for each in candidates if isinstance(each, Literal)]
            if len(values) == len(candidates):
                accepted = ranges.points(value for value in values if value is not None)
                return _ValueTest(subject, accepted, otherwise=None if None in values else False)
        case Call("LIKE", (subject, Literal(str(pattern)))):
            return _like(subject, pattern, None)
        case Call("LIKE", (subject, Literal(str(pattern)), Literal(str(escape)))):
            return _like(subject, pattern, escape)
    return None


def _has_order(kind: SqlType) -> bool:
    """Whether statistics bound the values of this type."""
    return kind != JSON and not kind.is_array and not kind.name.startswith("COMPLEX")


def _comparison(subject: Expr, operator: str, constant: Literal) -> _ValueTest | None:
    value = constant.value
    if isinstance(value, tuple) or not _has_order(subject.type):
        return None
    if operator == "IS NOT DISTINCT FROM":
        return _ValueTest(subject, () if value is None else (Range(value, value),), value is None)
    if value is None:
        return _ValueTest(subject, (), otherwise=None)
    if operator == "<>":
        return _ValueTest(subject, ranges.complement((Range(value, value),)))
    low = None if operator.startswith("<") else value
    high = None if operator.startswith(">") else value
    return _ValueTest(subject, (Range(low, high, operator != ">", operator != "<"),))


def _like(subject: Expr, pattern: str, escape: str | None) -> _ValueTest:
    prefix = []
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            prefix.append(next(characters, ""))
        elif character in "%_":
            exact = escape != "%" and {character, *characters} == {"%"}
            return _ValueTest(subject, ranges.starting_with("".join(prefix)), exact=exact)
        else:
            prefix.append(character)
    return _ValueTest(subject, ranges.points(["".join(prefix)]))


class _Translator(Struct, frozen=True):
    reads: Mapping[str, Read]

    def rows(self, predicate: Expr, wanted: bool, or_null: bool) -> Condition:
        """At least the rows where the predicate is `wanted`, and those where NULL if `or_null`."""
        match predicate:
            case Literal(value):
                return ALWAYS if (or_null if value is None else value == wanted) else NEVER
            case Call("NOT", (inner,)):
                return self.rows(inner, not wanted, or_null)
            case Call("IS TRUE" | "IS FALSE" as function, (inner,)):
                return self.rows(inner, wanted == (function == "IS TRUE"), not wanted)
            case Call("AND" | "OR" as function, args):
                parts = [self.rows(arg, wanted, or_null) for arg in args]
                return self._all_of(parts) if wanted == (function == "AND") else _any_of(parts)
        test = _value_test(predicate)
        if test is None:
            return ALWAYS

        def counts(result: bool | None) -> bool:
            return or_null if result is None else result == wanted

        inside, outside = wanted or not test.exact, counts(test.otherwise)
        if is_multi(test.subject.type) and (or_null or not wanted or test.on_null):
            return ALWAYS  # Ranges can only say that some value is in them.
        if inside:
            spans = EVERYTHING if outside else test.accepted
        else:
            spans = ranges.complement(test.accepted) if outside else ()
        return self.within(test.subject, spans, counts(test.on_null))

    def within(self, subject: Expr, spans: Ranges, null: bool) -> Condition:
        if not spans and not null:
            return NEVER
        match subject:
            case Column(name) if name in self.reads:
                return _simplest(Within(self.reads[name].source, spans, null))
            case Call(_, (variable, *_)) if is_monotonic(subject):
                arguments = preimage(subject, spans)
                if arguments is not None:
                    return self.within(variable, arguments, null)
        return ALWAYS

    def _all_of(self, conditions: list[Condition]) -> Condition:
        parts = [p for c in conditions for p in (c.parts if isinstance(c, AllOf) else (c,))]
        by_column, merged = _by_column(parts)
        # Different values of one multi-value string may meet different conditions.
        lists = {read.source for read in self.reads.values() if read.column.type == MULTI_VALUE}
        for column, tests in by_column.items():
            merged += tests if column in lists else [_simplest(_common(tests))]
        if NEVER in merged:
            return NEVER
        return merged[0] if len(merged) == 1 else AllOf(tuple(merged))


def _common(tests: list[Within]) -> Within:
    """By halves, so that thousands of tests do not each pass over all the ranges."""
    if len(tests) == 1:
        return tests[0]
    first, second = _common(tests[: len(tests) // 2]), _common(tests[len(tests) // 2 :])
    spans = ranges.intersection(first.ranges, second.ranges)
    return replace(first, ranges=spans, null=first.null and second.null)


def _any_of(conditions: list[Condition]) -> Condition:
    parts = [p for c in conditions for p in (c.parts if isinstance(c, AnyOf) else (c,))]
    by_column, merged = _by_column(parts)
    for column, tests in by_column.items():
        spans = ranges.union(span for test in tests for span in test.ranges)
        merged.append(_simplest(Within(column, spans, any(test.null for test in tests))))
    if ALWAYS in merged:
        return ALWAYS
    return merged[0] if len(merged) == 1 else AnyOf(tuple(merged))


def _by_column(parts: list[Condition]) -> tuple[dict[str, list[Within]], list[Condition]]:
    by_column: dict[str, list[Within]] = {}
    others: list[Condition] = []
    for part in parts:
        if isinstance(part, Within):
            by_column.setdefault(part.column, []).append(part)
        else:
            others.append(part)
    return by_column, others


def _simplest(within: Within) -> Condition:
    if within.null:
        return ALWAYS if within.ranges == EVERYTHING else within
    return within if within.ranges else NEVER
