"""Times filters and GROUP BYs on paths of JSON columns beside the same on flat columns.

    python perf/nested.py [--rows N] [--file EVENTS.json.gz]

The events are generated, or read from a file with the fields of Druid's kttm sample, and repeated
until there are about N. One table holds both the nested values and flat copies of the paths.
"""

import json
import random
from functools import partial

from harness import agree, msq_in, msq_rows, options, scratch, show, timed

PATHS = {
    "browser": "JSON_VALUE(agent, '$.browser')",
    "os": "JSON_VALUE(agent, '$.os')",
    "country": "JSON_VALUE(geo_ip, '$.country')",
    "city": "JSON_VALUE(geo_ip, '$.city')",
    "kind": "JSON_VALUE(event, '$.type')",
    "percentage": "JSON_VALUE(event, '$.percentage' RETURNING BIGINT)",
}
QUERIES = {
    "common value": "SELECT {country}, COUNT(*) FROM events WHERE {browser} = 'Chrome' GROUP BY 1",
    "rare value": "SELECT {os}, COUNT(*) FROM events WHERE {country} = 'Argentina' GROUP BY 1",
    "number range": "SELECT {city}, COUNT(*) FROM events WHERE {percentage} >= 50 GROUP BY 1",
    "sum of a path": "SELECT {os}, SUM({percentage}) FROM events "
    "WHERE {kind} = 'PercentClear' GROUP BY 1",
}


def write_events(path, count=50_000):
    rng = random.Random(0)
    countries = [f"Country {number}" for number in range(120)]
    countries[12] = "Argentina"
    with path.open("w") as file:
        for _ in range(count):
            country = countries[min(int(rng.expovariate(0.1)), len(countries) - 1)]
            cleared = {"type": "PercentClear", "percentage": 5 * rng.randrange(21)}
            event = {
                "event": cleared if rng.random() < 0.7 else {"type": "LayerClear", "layer": 3},
                "agent": {
                    "type": rng.choice(["Browser", "Mobile Browser"]),
                    "browser": rng.choice(["Chrome", "Chrome", "Firefox", "Safari", "Edge"]),
                    "browser_version": f"{rng.randrange(60, 80)}.0",
                    "os": rng.choice(["Windows 7", "Windows 10", "OS X", "Android", "iOS"]),
                },
                "geo_ip": {"country": country, "city": f"{country} {rng.randrange(20)}"},
            }
            print(json.dumps(event), file=file)


def load(db, file, rows):
    source = json.dumps({"type": "local", "files": [str(file)]}).replace("'", "''")
    nested = ", ".join(f"{name} TYPE('COMPLEX<json>')" for name in ("event", "agent", "geo_ip"))
    events = f"""TABLE(EXTERN('{source}', '{{"type":"json"}}')) EXTEND ({nested})"""
    [(count,)] = msq_rows(db, f"SELECT COUNT(*) FROM {events}")
    flat = ", ".join(f"{path} AS {name}" for name, path in PATHS.items())
    copies = f"TABLE(GENERATE_SERIES(1, {max(round(rows / count), 1)})) copies"
    select = f"SELECT e.* FROM {copies} CROSS JOIN (SELECT *, {flat} FROM {events}) e"
    return db.sql(f"INSERT INTO events {select} PARTITIONED BY ALL").report.rows_written


def main():
    given = options(__doc__, rows=5_000_000, file="")
    with scratch() as folder, msq_in(folder, given.ray) as db:
        if not given.file:
            write_events(folder / "events.json")
        print(f"{load(db, given.file or folder / 'events.json', given.rows):,} rows\n")
        show("Query", "Flat, ms", "Nested, ms", "Ratio", header=True)
        for name, query in QUERIES.items():
            (flat, expected), (nested, found) = (
                timed(partial(msq_rows, db, query.format_map(spelling)), given.repeat)
                for spelling in ({name: name for name in PATHS}, PATHS)
            )
            agree(name, sorted(found, key=repr), sorted(expected, key=repr))
            show(name, 1000 * flat, 1000 * nested, nested / flat)


if __name__ == "__main__":
    main()
