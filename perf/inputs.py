"""The load of load.py from CSV, JSON and many small files, beside ClickHouse and DuckDB."""

import gzip
import itertools
import json
import shutil
import statistics

from harness import (
    DATA,
    agree,
    clickhouse_in,
    duckdb_in,
    folder_bytes,
    msq_in,
    options,
    scratch,
    show,
    timed,
    tpch,
)
from load import CASES, best_block_rows, clickhouse_loader, duckdb_loader, msq_loader, msq_statement

CASE = CASES[0]
# The groups are the objects of the nested form.
GROUPS = {
    "ids": dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey", "l_linenumber"], "BIGINT"),
    "money": dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "DOUBLE"),
    "state": dict.fromkeys(["l_returnflag", "l_linestatus"], "VARCHAR"),
    "dates": dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "DATE"),
    "notes": dict.fromkeys(["l_shipinstruct", "l_shipmode", "l_comment"], "VARCHAR"),
}
COLUMNS = {name: kind for group in GROUPS.values() for name, kind in group.items()}
CLICKHOUSE_TYPES = {"BIGINT": "Int64", "DOUBLE": "Float64", "VARCHAR": "String", "DATE": "Date"}
ROWS_PER_GB = {"csv": 7_750_000, "json": 2_750_000}
SMALL_FILES = 5000
ODD_ROW_EVERY = 20_000


def made(path, make):
    """A file or folder of input, generated at first use."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        shutil.rmtree(partial, ignore_errors=True)
        make(partial)
        partial.rename(path)
    return path


def inputs(duckdb, gigabytes):
    folder, lineitem = DATA / f"inputs-{gigabytes:g}", tpch(2) / "lineitem.parquet"

    def copied(name, select, form):
        query = f"SELECT {select} FROM '{lineitem}' LIMIT {int(ROWS_PER_GB[form] * gigabytes)}"
        return made(folder / name, lambda to: duckdb.execute(f"COPY ({query}) TO '{to}'"))

    def compress(to):
        with lines.open("rb") as plain, gzip.open(to, "wb", 6) as packed:
            shutil.copyfileobj(plain, packed)

    def scatter(to):
        to.mkdir()
        with csv.open("rb") as whole:
            header, rows = whole.readline(), int(ROWS_PER_GB["csv"] * gigabytes) // SMALL_FILES
            for number in range(SMALL_FILES):
                content = b"".join(itertools.islice(whole, rows))
                (to / f"{number:04}.csv").write_bytes(header + content)

    def spoiled(clean, field, odd_forms):
        """Now and then the first number is oddly typed or bad, or the line is broken."""

        def spoil(to):
            with clean.open("rb") as source, to.open("wb") as target:
                forms = itertools.cycle(odd_forms)
                for number, line in enumerate(source, 1):
                    odd = number % ODD_ROW_EVERY == 0
                    target.write(field + next(forms) + line[line.index(b",") :] if odd else line)

        return made(clean.with_name(f"odd-{clean.name}"), spoil)

    nested = ", ".join(f"struct_pack({', '.join(names)}) AS {g}" for g, names in GROUPS.items())
    csv, lines = copied("rows.csv", "*", "csv"), copied("rows.json", "*", "json")
    odd_forms = [b'"12"', b"12.0", b'"none"', b"1,2"]
    return {
        "CSV": (csv, spoiled(csv, b"", odd_forms)),
        "JSON lines": (lines, spoiled(lines, b'{"l_orderkey":', odd_forms)),
        "nested JSON": (copied("nested.json", nested, "json"), None),
        "gzip JSON": (made(folder / "rows.json.gz", compress), None),
        f"{SMALL_FILES:,} CSV files": (made(folder / "small", scatter) / "*.csv", None),
    }


def listed(types, spell=str):
    return ", ".join(f"{name} {spell(kind)}" for name, kind in types.items())


def sources(path):
    """The same rows with the same declared types, for msq, ClickHouse and DuckDB."""
    is_csv, is_nested = path.suffix == ".csv", "nested" in path.name
    format = {"type": "csv", "findColumnsFromHeader": True} if is_csv else {"type": "json"}
    select, duck_types, click_types = "*", COLUMNS, listed(COLUMNS, CLICKHOUSE_TYPES.get)
    if is_nested:
        paths = {name: f"{group}.{name}" for group, names in GROUPS.items() for name in names}
        fields = [{"name": name, "type": "path", "expr": f"$.{at}"} for name, at in paths.items()]
        format["flattenSpec"] = {"fields": fields}
        select = ", ".join(f"{at} AS {name}" for name, at in paths.items())
        duck_types = {group: f"STRUCT({listed(types)})" for group, types in GROUPS.items()}
        click_types = listed(GROUPS, lambda types: f"Tuple({listed(types, CLICKHOUSE_TYPES.get)})")
    described = json.dumps({"type": "local", "files": [str(path)]})
    click_format = "CSVWithNames" if is_csv else "JSONEachRow"
    duck_options = "header = true" if is_csv else "format = 'newline_delimited'"
    return (
        f"TABLE(EXTERN('{described}', '{json.dumps(format)}')) EXTEND ({listed(COLUMNS)})",
        f"(SELECT {select} FROM file('{path}', {click_format}, '{click_types}'))",
        f"(SELECT {select} FROM read_{format['type']}('{path}', columns = {duck_types},"
        f" {duck_options}, auto_detect = false))",
    )


def odd_rows_seconds(db, path, repeat):
    statement = msq_statement(CASE, sources(path)[0])
    seconds, result = timed(lambda: db.sql(statement, context={"maxParseExceptions": -1}), repeat)
    return seconds, result.report.rows_rejected


def main():
    chosen = options(__doc__, gigabytes=1.0, only="")
    with (
        scratch() as folder,
        msq_in(folder, chosen.ray) as db,
        clickhouse_in(folder) as clickhouse,
        duckdb_in(folder) as duckdb,
    ):
        clickhouse.query("SET input_format_csv_trim_whitespaces = 0")  # Or the results differ.
        cases = inputs(duckdb, chosen.gigabytes)
        titles = ("msq", "ClickHouse", "DuckDB", "Speed against the fastest", "With odd rows")
        show("Input", "Size", *titles, header=True)
        for name, (path, odd) in cases.items():
            if chosen.only not in name:
                continue
            for_msq, for_clickhouse, for_duckdb = sources(path)
            block_rows = best_block_rows(clickhouse, for_clickhouse)
            loaders = (
                msq_loader(db, CASE, for_msq),
                clickhouse_loader(clickhouse, CASE, for_clickhouse, block_rows),
                duckdb_loader(duckdb, CASE, for_duckdb),
            )
            loaders[0].load()  # Warms the workers.
            mine, *others = (statistics.median(each.seconds(chosen.repeat)) for each in loaders)
            for loader in loaders[1:]:
                agree(name, loaders[0].totals(), loader.totals())
            slowdown = ""
            if odd:
                seconds, rejected = odd_rows_seconds(db, odd, chosen.repeat)
                slowdown = f"{seconds / mine:.2f}x the time, {rejected} rejected"
            size = path.stat().st_size if path.exists() else folder_bytes(path.parent)
            times = [f"{seconds:.2f} s" for seconds in (mine, *others)]
            speed = min(others) / mine
            show(name, f"{size / 1e6:.0f} MB", *times, f"{speed:.2f}x", slowdown)


if __name__ == "__main__":
    main()
