"""Seeded random queries that mean the same in msq and in DuckDB."""

import itertools
import random
from dataclasses import dataclass

import pyarrow as pa

INTEGER, DOUBLE, TEXT = "BIGINT", "DOUBLE", "VARCHAR"
VALUES = {
    INTEGER: [-1, 0, 1, 2, 3, 4],
    DOUBLE: [-1.0, -0.0, 0.0, 0.5, 1.0, 2.0, 2.5],
    TEXT: ["", "a", "ab", "b", "é", "a longer piece of text"],
}
ARROW = {INTEGER: pa.int64(), DOUBLE: pa.float64(), TEXT: pa.string()}
COLUMNS = {"i": INTEGER, "j": INTEGER, "d": DOUBLE, "s": TEXT}
TABLE_ROWS = {"t1": 1, "t6": 6, "t9": 9, "t11": 11, "t14": 14, "t30": 30}
MOST_ROWS = 600  # Roughly, of any FROM clause.


def random_table(rng, count):
    def column(kind):
        values = VALUES[kind] + [None] * rng.choice([0, 1, 2])
        return pa.array([rng.choice(values) for _ in range(count)], ARROW[kind])

    return pa.table({name: column(kind) for name, kind in COLUMNS.items()})


@dataclass
class Relation:
    sql: str
    columns: dict  # Types, by the text that refers to each column.
    rows: float


class Generator:
    def __init__(self, seed, tables):
        """`tables` has the number of rows of each, by the text that names it."""
        self.rng = random.Random(seed)
        self.tables = [Relation(name, COLUMNS, count) for name, count in tables.items()]
        self.numbers = itertools.count()

    def statement(self, depth):
        """A query, and whether it fixes the order of its rows."""
        definitions = []
        while self.chance(0.2):
            body, name = self.query(depth - 1), self.name("w")
            definitions.append(f"{name} AS ({body.sql})")
            self.tables += [Relation(name, body.columns, body.rows)] * 4
        query, ordered = self.query(depth), self.chance(0.25)
        sql = self.sorted(query).sql if ordered else query.sql
        return (f"WITH {', '.join(definitions)} {sql}" if definitions else sql), ordered

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return self.rng.choice(choices)

    def some(self, items, least, most):
        return self.rng.sample(list(items), min(self.rng.randint(least, most), len(items)))

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    # Expressions

    def literal(self, kind):
        value = self.pick(*VALUES[kind])
        return {INTEGER: f"({value})", DOUBLE: f"({value}e0)", TEXT: f"'{value}'"}[kind]

    def column(self, scope, kind):
        names = [name for name, has in scope.items() if has == kind]
        return self.pick(*names) if names else self.literal(kind)

    def scalar(self, scope, kind):
        x, y = self.column(scope, kind), self.column(scope, kind)
        if self.chance(0.75):
            return x
        if self.chance(0.15):
            return f"CASE WHEN {self.comparison(scope)} THEN {x} END"
        special = {
            INTEGER: [f"({x} + 1)", f"({x} - {y})", f"({x} % 2)", f"(12 / NULLIF({x}, 0))"],
            DOUBLE: [f"({x} * 2)", f"({x} + {y})", f"({x} + {self.column(scope, INTEGER)})"],
            TEXT: [f"({x} || 'b')", f"UPPER({x})"],
        }[kind]
        return self.pick(
            *special,
            f"COALESCE({x}, {self.literal(kind)})",
            f"COALESCE({x}, {y})",
            self.literal(kind),
            f"CAST(NULL AS {kind})",
        )

    def kind_in(self, scope):
        return self.pick(*scope.values())

    def comparable(self, kind):
        return self.pick(INTEGER, DOUBLE) if kind != TEXT and self.chance(0.25) else kind

    def comparison(self, scope):
        kind = self.kind_in(scope)
        x, constant = self.column(scope, kind), self.literal(self.comparable(kind))
        operator = self.pick("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")
        listed = ", ".join([constant, self.literal(kind), *["NULL"] * self.chance(0.15)])
        divisor = self.column(scope, INTEGER)
        return self.pick(
            f"({x} {operator} {constant})",
            f"({x} {operator} {constant})",
            f"({x} {operator} {self.column(scope, self.comparable(kind))})",
            f"({x} IS {self.pick('', 'NOT ', 'NOT ')}NULL)",
            f"({x} {self.pick('', 'NOT ')}IN ({listed}))",
            f"({self.column(scope, TEXT)} {self.pick('', 'NOT ')}LIKE 'a%')",
            f"({divisor} {self.pick('<> 0 AND', '= 0 OR')} DIV(12, {divisor}) > 3)",
        )

    def predicate(self, scope, depth):
        """Depth allows subqueries."""
        if self.chance(0.3):
            first, second = self.predicate(scope, depth), self.predicate(scope, 0)
            common = self.comparison(scope)
            return self.pick(
                f"({first} AND {second})",
                f"({first} OR {second})",
                f"(NOT ({first} OR {second}))",
                f"(({common} AND {first}) OR ({second} AND {common}))",
                f"({first} IS {self.pick('TRUE', 'NOT TRUE', 'FALSE', 'NOT FALSE')})",
            )
        if depth > 0 and self.chance(0.5):
            return self.subquery_test(scope, depth - 1)
        if self.chance(0.2):
            kind = self.kind_in(scope)
            return f"({self.scalar(scope, kind)} <= {self.scalar(scope, kind)})"
        return self.comparison(scope)

    def link(self, left, right):
        """A condition between two scopes, most often an equality."""
        shared = [kind for kind in left.values() if kind in right.values()]
        kind = self.pick(*shared) if shared else self.kind_in(left)
        operator = self.pick(*["="] * 7, "IS NOT DISTINCT FROM", "<", "<>")
        sides = [self.scalar(left, kind), self.scalar(right, self.comparable(kind))]
        self.rng.shuffle(sides)
        link = f"({sides[0]} {operator} {sides[1]})"
        if self.chance(0.3):
            more = self.link(left, right) if self.chance(0.4) else self.predicate(left | right, 0)
            return f"({link} {self.pick('AND', 'AND', 'AND', 'OR')} {more})"
        return link

    def aggregate(self, scope, kind):
        x, distinct = self.scalar(scope, kind), self.pick("", "", "DISTINCT ")
        counted = self.scalar(scope, self.kind_in(scope))
        choices = [f"MIN({x})", f"MAX({x})"]
        if kind != TEXT:
            choices += [f"SUM({distinct}{x})"] * 2
        if kind == INTEGER:
            choices += ["COUNT(*)", f"COUNT({counted})", *[f"COUNT(DISTINCT {counted})"] * 2]
        kept = f" FILTER (WHERE {self.comparison(scope)})" if self.chance(0.2) else ""
        return self.pick(*choices) + kept

    # Subqueries

    def inner(self, outer, depth):
        """The FROM and WHERE of a subquery that may refer to the outer scope."""
        source = self.source(depth) if self.chance(0.25) else self.item(depth)
        tests = [self.link(outer, source.columns)] if self.chance(0.7) else []
        if self.chance(0.4):
            tests.append(self.predicate(source.columns, depth))
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return f"FROM {source.sql}{where}", source.columns

    def scalar_subquery(self, outer, kind, depth):
        body, scope = self.inner(outer, depth)
        x = self.column(scope, kind)
        if x not in scope:
            x = f"CASE WHEN {next(iter(scope))} IS NULL THEN {x} END"
        if self.chance(0.2):
            return f"(SELECT {x} {body} ORDER BY 1 LIMIT 1)"
        choices = [f"MIN({x})", f"MAX({x})"]
        if kind == INTEGER:
            choices += ["COUNT(*)", f"COUNT(DISTINCT {x})", f"SUM({x})", f"COALESCE(MAX({x}), 2)"]
        return f"(SELECT {self.pick(*choices)} {body})"

    def subquery_test(self, outer, depth):
        kind, negation = self.kind_in(outer), self.pick("", "NOT ")
        x = self.scalar(outer, kind)
        if self.chance(0.3):
            operator = self.pick("=", "<", ">=")
            return f"({x} {operator} {self.scalar_subquery(outer, kind, depth)})"
        body, scope = self.inner(outer, depth)
        if self.chance(0.5):
            return f"({negation}EXISTS (SELECT 1 {body}))"
        return f"({x} {negation}IN (SELECT {self.scalar(scope, self.comparable(kind))} {body}))"

    # FROM

    def aliased(self, relation, sql):
        alias = self.name("r")
        columns = {f"{alias}.{name}": kind for name, kind in relation.columns.items()}
        return Relation(f"{sql} AS {alias}", columns, relation.rows)

    def item(self, depth):
        if depth > 0 and self.chance(0.45):
            query = self.query(depth - 1)
            query = self.sorted(query) if self.chance(0.15) else query
            return self.aliased(query, f"({query.sql})")
        table = self.pick(*self.tables)
        if self.chance(0.02):
            never = (
                f"{next(iter(table.columns))} IS NULL AND {next(iter(table.columns))} IS NOT NULL"
            )
            return self.aliased(table, f"(SELECT * FROM {table.sql} WHERE {never})")
        return self.aliased(table, table.sql)

    def source(self, depth):
        left = self.item(depth)
        for _ in range(self.pick(0, 0, 1, 1, 1, 2, 3, 5)):
            right = self.item(depth)
            kind = self.pick(*["INNER", "LEFT"] * 3, "RIGHT", "FULL", "CROSS", "SEMI", "ANTI")
            rows = max(left.rows * right.rows / (1 if kind == "CROSS" else 3), left.rows)
            if rows > MOST_ROWS:
                break
            on = "" if kind == "CROSS" else f" ON {self.link(left.columns, right.columns)}"
            sql = f"{left.sql} {kind} JOIN {right.sql}{on}"
            if kind in ("SEMI", "ANTI"):
                left = Relation(sql, left.columns, left.rows)
            else:
                left = Relation(sql, left.columns | right.columns, rows)
        return left

    def filtered_source(self, depth):
        source = self.source(depth)
        tests = []
        while self.chance(0.15) and source.rows < MOST_ROWS / 10:
            other = self.item(0)
            tests.append(self.link(source.columns, other.columns))
            columns = source.columns | other.columns
            source = Relation(f"{source.sql}, {other.sql}", columns, source.rows * other.rows / 3)
        if self.chance(0.45):
            tests.append(self.predicate(source.columns, depth))
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return Relation(source.sql + where, source.columns, source.rows)

    # Queries

    def query(self, depth):
        shapes = [self.plain] * 4 + [self.grouped] * 3 + [self.windowed]
        return self.pick(*shapes, *[self.combined] * (depth > 0))(depth)

    def select(self, items, rest, rows, distinct=False):
        named = [(self.name("c"), text, kind) for text, kind in items]
        listed = ", ".join(f"{text} AS {name}" for name, text, _ in named)
        sql = f"SELECT {'DISTINCT ' * distinct}{listed} FROM {rest}"
        return Relation(sql, {name: kind for name, _, kind in named}, rows)

    def plain(self, depth, kinds=None):
        source = self.filtered_source(depth)
        scope, items = source.columns, []
        for kind in kinds or [self.kind_in(scope) for _ in range(self.rng.randint(1, 4))]:
            if depth > 0 and self.chance(0.08):
                items.append((self.scalar_subquery(scope, kind, depth - 1), kind))
            elif kind == INTEGER and self.chance(0.12):
                test = self.predicate(scope, depth)
                items.append((f"CAST({test} AS BIGINT)", kind))
            else:
                items.append((self.scalar(scope, kind), kind))
        return self.select(items, source.sql, source.rows, distinct=self.chance(0.15))

    def grouped(self, depth):
        source = self.filtered_source(depth)
        scope = source.columns
        keys = self.some(scope, 0, 3)
        items = [(key, scope[key]) for key in keys]
        for kind in self.rng.choices([INTEGER, self.kind_in(scope)], k=self.rng.randint(1, 4)):
            items.append((self.aggregate(scope, kind), kind))
        if self.chance(0.15):
            items.append((f"ROUND(AVG({self.column(scope, DOUBLE)}) * 840)", DOUBLE))
        grouping = ", ".join(keys)
        if keys and self.chance(0.3):
            sets = ", ".join(f"({', '.join(self.some(keys, 0, 2))})" for _ in range(2))
            items.append((f"GROUPING({grouping})", INTEGER))
            grouping = self.pick(
                f"ROLLUP ({grouping})",
                f"CUBE ({grouping})",
                f"GROUPING SETS (({grouping}), {sets})",
            )
        rest = f"{source.sql} GROUP BY {grouping}" if keys else source.sql
        if self.chance(0.2):
            rest += f" HAVING {self.predicate(dict(items), 0)}"
        return self.select(items, rest, min(source.rows, 6 ** len(keys)))

    def summarised_join(self):
        """Aggregates of one table, joined to others."""
        left, right = self.source(0), self.item(0)
        scope, measured = left.columns | right.columns, self.pick(left, right).columns
        keys = self.some(scope, 0, 2)
        kinds = [self.kind_in(measured) for _ in range(self.pick(1, 2))]
        items = [(key, scope[key]) for key in keys]
        items += [(self.aggregate(measured, kind), kind) for kind in kinds]
        on = self.link(left.columns, right.columns)
        rest = f"{left.sql} {self.pick('INNER', 'LEFT')} JOIN {right.sql} ON {on}"
        return self.select(items, f"{rest} GROUP BY {', '.join(keys)}" if keys else rest, left.rows)

    def order(self, names):
        return ", ".join(
            name + self.pick("", " DESC") + self.pick("", "", " NULLS FIRST", " NULLS LAST")
            for name in names
        )

    def windowed(self, depth):
        source = self.filtered_source(depth) if self.chance(0.3) else self.item(depth)
        scope = source.columns
        items = [(name, scope[name]) for name in self.some(scope, 1, 3)]
        # One call at most tells equal rows apart, or two could pair them in either way.
        for by_row in self.some([True, False, False], 1, 3):
            items.append(self.window(scope, by_row))
        query = self.select(items, source.sql, source.rows)
        if self.chance(0.25):
            query.sql += f" QUALIFY {self.comparison(dict([query.columns.copy().popitem()]))}"
        return query

    def window(self, scope, by_row):
        kind = self.kind_in(scope)
        x, partition = self.column(scope, kind), self.some(scope, 0, 2)
        order = self.some(scope, len(scope), len(scope)) if by_row else self.some(scope, 0, 2)
        ends = ["UNBOUNDED PRECEDING", "CURRENT ROW", "CURRENT ROW", "UNBOUNDED FOLLOWING"]
        if by_row or (len(order) == 1 and scope[order[0]] != TEXT):
            ends[1:3] = ["3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING"]
        start, end = (ends[at] for at in sorted(self.rng.sample(range(len(ends)), 2)))
        frame = f" {'ROWS' if by_row else 'RANGE'} BETWEEN {start} AND {end}" if order else ""
        frame *= self.chance(0.8)
        choices = [(self.aggregate(scope, kind), kind, frame)] * 4
        if by_row:
            choices += [
                ("ROW_NUMBER()", INTEGER, ""),
                ("NTILE(3)", INTEGER, ""),
                (f"{self.pick('LAG', 'LEAD')}({x}, {self.pick(1, 2)})", kind, ""),
                (f"{self.pick('FIRST', 'LAST')}_VALUE({x})", kind, frame or " ROWS 1 PRECEDING"),
            ]
        elif order:
            choices += [("RANK()", INTEGER, ""), ("DENSE_RANK()", INTEGER, "")]
        call, kind, frame = self.pick(*choices)
        clauses = [f"PARTITION BY {', '.join(partition)}"] if partition else []
        clauses += [f"ORDER BY {self.order(order)}"] if order else []
        return f"{call} OVER ({' '.join(clauses)}{frame})", kind

    def combined(self, depth):
        query = self.query(depth - 1)
        for _ in range(self.pick(1, 1, 2)):
            kinds = [self.comparable(kind) for kind in query.columns.values()]
            other = self.plain(depth - 1, kinds)
            operator = self.pick("UNION", "UNION", "INTERSECT", "EXCEPT") + self.pick("", " ALL")
            columns = {
                name: kind if kind == theirs else DOUBLE
                for (name, kind), theirs in zip(query.columns.items(), kinds, strict=True)
            }
            sql = f"({query.sql}) {operator} ({other.sql})"
            query = Relation(sql, columns, query.rows + other.rows)
        return query

    def sorted(self, query):
        """Ordered by every column, so that a limit has one right answer."""
        names = self.some(query.columns, len(query.columns), len(query.columns))
        limit = self.pick("", f" LIMIT {self.pick(0, 1, 3, 10)}", " LIMIT 5")
        offset = f" OFFSET {self.pick(1, 4)}" if self.chance(0.25) else ""
        return Relation(
            f"{query.sql} ORDER BY {self.order(names)}{limit}{offset}",
            query.columns,
            min(query.rows, 10) if limit else query.rows,
        )
