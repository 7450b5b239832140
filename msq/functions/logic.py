"""Three-valued logic."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.frames import Compute, Frame, Step
from msq.functions.parameters import ANY, OneOrMore
from msq.functions.registry import form, scalar
from msq.plan.expr import Call, Expr, Literal
from segments import columns
from segments.kernel import Vector
from segments.types import BOOLEAN

TOPIC = "operators"

_AND, _OR, _NOT = map(pc.get_function, ["and_kleene", "or_kleene", "invert"])


def _flattened(call: Call) -> Expr:
    decisive = Literal(call.function == "OR", BOOLEAN)
    neutral = Literal(call.function != "OR", BOOLEAN)
    parts: list[Expr] = []
    for arg in call.args:
        if isinstance(arg, Call) and arg.function == call.function:
            parts.extend(arg.args)
        elif isinstance(arg, Literal) and arg == decisive:
            return decisive
        elif not isinstance(arg, Literal) or arg != neutral:
            parts.append(arg)
    return parts[0] if len(parts) == 1 else Call(call.function, tuple(parts), BOOLEAN)


def _connective(
    steps: Sequence[Step],
    combine: Callable[[list[pa.Array]], pa.Array],
    is_settled: Callable[[pa.Array], bool],
    undecided: Callable[[pa.Array], Vector],
) -> Compute:
    """Quick parts run on every row. Slow ones, and any that raise, run on the rows still open."""

    def compute(frame: Frame) -> pa.Array:
        result, waiting = None, []
        for step in steps:
            value = None if frame.is_slow(step) else frame.unless_it_raises(step)
            if value is None:
                waiting.append(step)
                continue
            result = value if result is None else combine([result, value])
            if is_settled(result):
                return result
        for step in waiting:
            if result is None:
                result = frame.get(step)
            else:
                result = combine([result, frame.where(step, undecided(result))])
        return result

    return compute


def _not_false(flags: pa.Array) -> Vector:
    valid = columns.validity(flags)
    return columns.numbers(flags) if valid is None else columns.numbers(flags) | ~valid


@form("AND", OneOrMore(BOOLEAN), BOOLEAN, strict=False, simplify=_flattened, syntax="a AND b")
def conjunction(_: Call, *parts: Step) -> Compute:
    """False if either is, or else NULL if either is. `b` never raises where `a` is false."""
    return _connective(
        parts, _AND.call, lambda so_far: so_far.false_count == len(so_far), _not_false
    )


@form("ALL TRUE", OneOrMore(BOOLEAN), BOOLEAN, strict=False, internal=True)
def all_true(_: Call, *parts: Step) -> Compute:
    """AND in a filter, where NULL settles a row as false does."""
    return _connective(parts, _AND.call, lambda so_far: not so_far.true_count, columns.truth)


@form("OR", OneOrMore(BOOLEAN), BOOLEAN, strict=False, simplify=_flattened, syntax="a OR b")
def disjunction(_: Call, *parts: Step) -> Compute:
    """True if either is, or else NULL if either is. `b` never raises where `a` is true."""
    return _connective(
        parts,
        _OR.call,
        lambda so_far: so_far.true_count == len(so_far),
        lambda so_far: ~columns.truth(so_far),
    )


@scalar("NOT", BOOLEAN, BOOLEAN, syntax="NOT a")
def negation(a: pa.Array) -> pa.Array:
    """The opposite. NULL stays NULL."""
    return _NOT.call([a])


@scalar("IS NULL", ANY, BOOLEAN, strict=False, dictionaries=True, syntax="x IS [NOT] NULL")
def is_null(x: pa.Array) -> pa.Array:
    """Whether there is no value. Empty text and an empty array are values."""
    return pc.is_null(x.indices if columns.is_dictionary(x) else x)


@scalar("IS TRUE", BOOLEAN, BOOLEAN, strict=False, syntax="a IS [NOT] TRUE")
def is_true(a: pa.Array) -> pa.Array:
    """Whether it is true. Never NULL."""
    return columns.from_numbers(columns.truth(a), a.type) if a.null_count else a


@scalar("IS FALSE", BOOLEAN, BOOLEAN, strict=False, syntax="a IS [NOT] FALSE")
def is_false(a: pa.Array) -> pa.Array:
    """Whether it is false. Never NULL."""
    return columns.from_numbers(np.logical_not(_not_false(a)), a.type)
