"""How many rows and bytes a plan yields, guessed from the statistics of its sources."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from ingest.external import External
from msq.plan.expr import Column, Expr, Literal, columns_in
from msq.plan.nodes import (
    Aggregate,
    Expand,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Project,
    Scan,
    Series,
    Shared,
    Sort,
    Union,
    Unnest,
    Values,
    Window,
)
from msq.plan.selectivity import (
    Spread,
    filtered,
    filtered_share,
    match_share,
    pairing_share,
    spread_of,
)
from segments.conditions import Range
from segments.table.snapshot import Snapshot
from segments.types import BIGINT, BOOLEAN, DATE, SqlType, Value

_FIXED_BYTES = {"BOOLEAN": 1, "FLOAT": 4, "DATE": 4, "BIGINT": 8, "DOUBLE": 8, "TIMESTAMP": 8}
_USUAL_TEXT_BYTES = 32.0
_USUAL_ELEMENTS = 4
MOST_ROWS = 1e30  # So that a product of many inputs stays finite.
KEY_FILTER_RATIO = 4  # A side must be this much smaller for its keys to be worth filtering by.


class Estimate(Struct, frozen=True):
    rows: int
    bytes: int


class Profile(Struct, frozen=True):
    """A plan's rows. Columns are worked out on demand, because few of them matter."""

    rows: float
    column: Callable[[str], Spread | None]
    text_bytes: float = _USUAL_TEXT_BYTES  # Of one value of any type without a fixed width.

    def spread(self, expr: Expr) -> Spread:
        return spread_of(expr, self.column, self.rows)

    def width(self, columns: Iterable[Column]) -> float:
        return sum(_FIXED_BYTES.get(column.type.name, self.text_bytes) for column in columns)

    def where(self, predicate: Expr) -> Profile:
        return self.thinned(*filtered(predicate, self.spread))

    def thinned(self, share: float, narrowed: Mapping[str, Spread] | None = None) -> Profile:
        """A share of the rows, chosen without regard to any column but those narrowed."""
        if share >= 1 and not narrowed:
            return self
        rows = max(self.rows * share, min(self.rows, 1))

        @_remembered
        def column(name: str) -> Spread | None:
            if narrowed and name in narrowed:
                return narrowed[name].at_most(rows)
            spread = self.column(name)
            return spread and spread.sampled(self.rows, rows)

        return Profile(rows, column, self.text_bytes)


def _remembered(work_out: Callable[[str], Spread | None]) -> Callable[[str], Spread | None]:
    """As `functools.cache`, which takes longer to set up than a node takes to estimate."""
    known: dict[str, Spread | None] = {}
    return lambda name: known[name] if name in known else known.setdefault(name, work_out(name))


def estimate(plan: Plan) -> Estimate:
    return Profiler().estimate(plan)


class Profiler(Struct, frozen=True):
    """Remembers each node's profile, so that nested and shared plans are looked at once."""

    # The node is kept too, so that no other takes its address.
    _known: dict[int, tuple[Plan, Profile]] = field(default_factory=dict)

    def estimate(self, plan: Plan) -> Estimate:
        profile = self.profile(plan)
        size = profile.rows * profile.width(plan.fields)
        return Estimate(math.ceil(profile.rows), math.ceil(size))

    def profile(self, plan: Plan) -> Profile:
        if id(plan) not in self._known:
            self._known[id(plan)] = plan, self._profile(plan)
        return self._known[id(plan)][1]

    def _profile(self, plan: Plan) -> Profile:
        match plan:
            case Scan():
                return _scanned(plan).where(plan.predicate)
            case Values(_, batch):
                return Profile(batch.rows, lambda _: None)
            case Series(column, numbers):
                return _series(column, numbers)
            case Filter(source, predicate):
                return self.profile(source).where(predicate)
            case Project(source, outputs):
                given = self.profile(source)
                return _computed(given, {out.name: out.expr for out in outputs}, given.rows)
            case Expand(source, fields, projections):
                given = self.profile(source)
                exprs = {
                    column.name: max(choices, key=lambda expr: not isinstance(expr, Literal))
                    for column, *choices in zip(fields, *projections, strict=True)
                }
                return _computed(given, exprs, given.rows * len(projections))
            case Unnest(source):
                given = self.profile(source)
                return replace(given, rows=given.rows * _USUAL_ELEMENTS)
            case Aggregate(source, keys):
                given = self.profile(source)
                groups = _groups(given, [key.expr for key in keys])
                return _computed(given, {key.name: key.expr for key in keys}, groups)
            case Join():
                return _joined(plan, self.profile(plan.left), self.profile(plan.right))
            case Limit(source, count, offset):
                given = self.profile(source)
                kept = min(given.rows - offset, math.inf if count is None else count)
                return given.thinned(max(kept, 0) / max(given.rows, 1))
            case Union(branches):
                profiles = [self.profile(branch) for branch in branches]
                rows = sum(profile.rows for profile in profiles)
                return Profile(rows, lambda _: None, max(p.text_bytes for p in profiles))
            case Window(source) | Sort(source) | Shared(source):
                return self.profile(source)


def _scanned(scan: Scan) -> Profile:
    origin = scan.origin
    reads = {read.column.name: read for read in scan.reads}
    rows = origin.estimated_rows if isinstance(origin, External) else origin.rows

    @_remembered
    def column(name: str) -> Spread | None:
        if name not in reads:
            return None
        source, kind = reads[name].source, reads[name].column.type
        if isinstance(origin, External):
            low, high = origin.bounds(source) or (None, None)
            return _source_spread(kind, rows, origin.estimated_distinct(source), low, high)
        stats = origin.stats(source)
        spread = _source_spread(kind, rows, stats.distinct, stats.low, stats.high)
        return spread._replace(nulls=stats.nulls / max(rows, 1))

    if not isinstance(origin, External):
        return Profile(rows, column)
    widths = [_FIXED_BYTES.get(kind.name, 0) for kind in origin.columns.values()]
    spare = origin.estimated_bytes / max(rows, 1) - sum(widths)
    return Profile(rows, column, max(spare / max(widths.count(0), 1), 4))


def estimated_rows_in(table: Snapshot, column: str, span: Range) -> float:
    stats = table.stats(column)
    spread = _source_spread(stats.type, table.rows, stats.distinct, stats.low, stats.high)
    share = 1.0
    if span.low is not None and span.low == span.high:
        share = 0
    elif spread.bounds:
        low, high = spread.bounds
        start = max(span.low, low) if isinstance(span.low, int | float) else low
        stop = min(span.high, high) if isinstance(span.high, int | float) else high
        share = (stop - start) / (high - low)
    return table.rows * max(share, 1 / spread.distinct)


def _source_spread(
    kind: SqlType, rows: float, distinct: int | None, low: Value, high: Value
) -> Spread:
    most = max(rows if distinct is None else min(distinct, rows), 1)
    spread = Spread(most, most, rows, counted=distinct is not None)
    if not (isinstance(low, int | float) and isinstance(high, int | float)):
        return spread
    if kind in (BIGINT, DATE, BOOLEAN):
        # A source may offer as its count no more than what the bounds allow.
        possible = max(min(rows, high - low + 1), 1)
        counted, most = most < possible, min(most, possible)
        return Spread(most, most, rows, counted, (low, high + 1))
    return spread._replace(bounds=(low, high)) if 0 < high - low < math.inf else spread


def _series(column: Column, numbers: range) -> Profile:
    # `len` refuses ranges that are longer than the largest BIGINT.
    rows = (numbers[-1] - numbers[0]) // numbers.step + 1 if numbers else 0
    spread = _source_spread(BIGINT, rows, rows, *sorted((numbers.start, numbers.stop)))
    return Profile(rows, {column.name: spread._replace(counted=True)}.get)


def _computed(given: Profile, exprs: Mapping[str, Expr], rows: float) -> Profile:
    @_remembered
    def column(name: str) -> Spread | None:
        return given.spread(exprs[name]).at_most(rows) if name in exprs else None

    return Profile(rows, column, given.text_bytes)


def _groups(given: Profile, keys: Sequence[Expr]) -> float:
    groups = 1.0
    for key in keys:
        groups = min(groups * given.spread(key).distinct, given.rows)
    return groups


def _joined(join: Join, left: Profile, right: Profile) -> Profile:
    if join.kind is JoinKind.MARK:
        return left
    pairs = [(left.spread(key.left), right.spread(key.right)) for key in join.keys]
    if join.kind in (JoinKind.SEMI, JoinKind.ANTI):
        residual = bool(columns_in(join.condition))
        return left.thinned(match_share(pairs, residual, join.kind is JoinKind.ANTI))
    both = Profile(
        min(left.rows * right.rows, MOST_ROWS),
        lambda name: left.column(name) or right.column(name),
    )
    rows = both.rows * pairing_share(pairs) * filtered_share(join.condition, both.spread)
    if join.kind is JoinKind.SINGLE:
        rows = left.rows
    if join.kind in (JoinKind.LEFT, JoinKind.FULL):
        rows = max(rows, left.rows)
    if join.kind in (JoinKind.RIGHT, JoinKind.FULL):
        rows = max(rows, right.rows)
    return paired([left, right], max(rows, min(both.rows, 1)))


def paired(inputs: Sequence[Profile], rows: float) -> Profile:
    """The profile of a join of the inputs that gives this many rows."""

    @_remembered
    def column(name: str) -> Spread | None:
        for side in inputs:
            if spread := side.column(name):
                return spread.sampled(side.rows, rows)
        return None

    return Profile(rows, column, max(side.text_bytes for side in inputs))
