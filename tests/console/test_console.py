"""The console in a headless browser. One file, so that one browser and one server do for all."""

import json
import re

import pytest
from console.browsing import TOKEN, opened
from playwright.sync_api import expect, sync_playwright
from server.serving import served
from servers import program

MARKUP = "<img src=x onerror=alert(1)> \"q\" 'a' #?/%+&"
QUOTED = '"' + MARKUP.replace('"', '""') + '"'
ENDLESS = "SELECT SUM(MOD(n, 7)) FROM TABLE(GENERATE_SERIES(1, 20000000000)) AS t(n)"
QUIET = """--disable-background-networking --disable-component-update --disable-gpu --disable-quic
    --disable-sync --no-first-run""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory, inputs):
    warehouse = tmp_path_factory.mktemp("warehouse")
    with served(warehouse, "--allow-read", inputs, env={"MSQ_TOKEN": TOKEN}) as server:
        server.http.auth = ("", TOKEN)
        yield server


@pytest.fixture
def console(browser, server):
    with opened(browser, server) as console:
        yield console


def test_an_empty_warehouse_leads_to_a_first_table_and_chart(browser, tmp_path):
    with served(tmp_path) as server, opened(browser, server) as console:
        for name, advice in (
            ("Statements", "No statements yet"),
            ("Tables", "No tables yet"),
            ("Load", "This server may read no file or URL"),
            ("Query", "This warehouse is empty"),
        ):
            console.go(name)
            expect(console.shown).to_contain_text(advice)
        console.press("Run an example")
        console.ends()
        expect(console(".catalog")).to_contain_text("example_views")
        console.press("Chart", "tab")
        expect(console("polyline")).to_have_count(2)
        expect(console(".plot svg")).to_contain_text("Mar 6, 2026")
        console(".plot svg").hover()
        expect(console(".tooltip")).to_contain_text(re.compile(r"India: \d+Japan: \d+"))


def test_the_files_need_the_token_and_forbid_markup_and_other_origins(server):
    assert server.get("/", auth=("", "wrong")).status_code == 401
    policy = server.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy
    assert server.get("/console/%2e%2e/results.py").status_code == 404
    assert server.call("POST", "/console/segments", json={}).status_code == 400
    refusal = server.post("DROP TABLE IF EXISTS t", path="/console/cells").json()
    assert refusal["errorClass"] == "NeedsTask"


def test_values_are_exact_and_downloads_are_whole(console):
    console.run(
        """SELECT 9007199254740993 AS big, CAST(NULL AS VARCHAR) AS absent, 'NULL' AS word,
        '' AS blank, TIMESTAMP '2031-05-06 07:08:09.123456' AS "at", ARRAY[1, NULL] AS list,
        PARSE_JSON('{"id": 9007199254740993}') AS doc, '=A1' AS "=B2\""""
    )
    big, time = "9007199254740993", "2031-05-06T07:08:09.123456Z"
    assert console.rows() == [[big, None, "NULL", "", time, "[1,null]", f'{{"id":{big}}}', "=A1"]]
    expect(console("th", has_text="list")).to_contain_text("BIGINT ARRAY")
    header, row = console.download("CSV").splitlines()
    assert header.endswith(",'=B2")
    assert row.startswith(f'{big},,NULL,"",{time},')
    assert row.endswith(",'=A1")
    assert json.loads(console.download("JSON"))["doc"] == {"id": int(big)}

    console.run("SELECT n, n, n, n, n FROM TABLE(GENERATE_SERIES(1, 10001)) AS t(n) ORDER BY n")
    expect(console(".notice:visible")).to_contain_text("Only the first 10,000 rows")
    shown = console(".grid tbody tr").count()
    console.press("Show more")
    expect(console(".grid tbody tr")).to_have_count(2 * shown)
    assert len(console.download("CSV").splitlines()) == 1 + 10001


def test_wide_rows_are_cut_by_size(server):
    sql = "SELECT REPEAT('x', 1000000 + n) FROM TABLE(GENERATE_SERIES(1, 20)) AS t(n)"
    answer = server.rows(sql, path="/console/cells")
    assert (len(answer["rows"]), answer["is_cut"]) == (16, True)


def test_a_script_keeps_its_settings_and_points_at_its_mistake(console, server):
    console.run(
        "SET sqlTimeZone = 'Asia/Tokyo' -- a comment; 🙂\n; SELECT 1;\n"
        "SELECT TIMESTAMP '2031-05-06'"
    )
    assert console.rows() == [["2031-05-06T00:00:00.000+09:00"]]

    load = "REPLACE INTO scripted OVERWRITE ALL SELECT 1 AS n PARTITIONED BY ALL"
    console.run(f"{load};\nSELECT FROM WHERE", "Failed")
    assert {"table_name": "scripted"} not in server.rows("SHOW TABLES")

    script = f"{load};\nSELECT '🙂'; SELECT '🙂', nope FROM scripted"
    console.run(script, "Failed")
    expect(console(".done")).to_contain_text("Wrote 1 row in 1 segment")
    expect(console(".sql-mistake")).to_have_text("nope")
    console.press("Go to line 2, column 25")
    console.page.keyboard.type("n AS ")
    expect(console.editor).to_have_value(script.replace("nope", "n AS nope"))
    for key in ("Shift+End", "Shift+Home", "Home", *["Shift+ArrowRight"] * 10):
        console.editor.press(key)
    console.editor.press("Control+Enter")
    console.ends()
    assert console.rows() == [["🙂"]]


def test_history_and_theme_outlast_a_reload_but_secrets_do_not(console, server):
    script = "SELECT 'kept' AS word" + "\n-- and a long tail" * 100
    console.run(script)
    console.run(f"SELECT * FROM 'http://name:hunter2@127.0.0.1:{server.port}/a.csv'", "Failed")
    console.page.get_by_text("Dark theme").click()
    console.page.reload()
    expect(console.page.locator("html")).to_have_css("color-scheme", "dark")
    assert "hunter2" not in console.page.evaluate("JSON.stringify(localStorage)")
    expect(console(".toolbar .notice")).to_be_visible()
    console.shown.get_by_role("tab", name="Tables").press("ArrowRight")
    console(".choices button", has_text="kept").press("Enter")
    expect(console.editor).to_have_value(script)
    expect(console(".editor .sql-comment")).to_have_count(100)


def test_bars_have_round_ticks_and_start_at_zero(console):
    console.run("SELECT * FROM (VALUES ('up', 3900), (NULL, -1300), ('none', NULL)) AS t(way, n)")
    console.press("Chart", "tab")
    expect(console(".plot .name")).to_have_text(["up", "NULL", "none"])
    expect(console(".plot svg > text")).to_contain_text(["-2K", "0", "2K", "4K"])
    up, down, _ = console("rect.mark").evaluate_all(
        "bars => bars.map(bar => [bar.x.baseVal.value, bar.width.baseVal.value])"
    )
    assert (up[0], up[1]) == pytest.approx((down[0] + down[1], 3 * down[1]), abs=0.1)
    console.run("SELECT 'no chart' AS word")
    assert console.rows() == [["no chart"]]


def test_a_failure_shows_the_stage_that_it_stopped(console):
    console.run("SELECT SUM(1 / n) FROM RANGE(3) AS t(n)", "Failed")
    console.go("Statements")
    expect(console(".stage.failed")).to_contain_text("generate 3 rowsaggregate → gather")


def test_markup_in_names_values_and_errors_stays_text(console):
    text = MARKUP.replace("'", "''")
    console.run(
        f"""REPLACE INTO {QUOTED} OVERWRITE ALL SELECT '{text}' AS {QUOTED}, 1 AS n
        PARTITIONED BY ALL CLUSTERED BY 1"""
    )
    console.field("Find a table or column").fill("onerror")
    console("summary", has_text=MARKUP).click()
    console.press("Show the first rows")
    console.ends()
    assert console.rows() == [["1970-01-01T00:00:00.000Z", MARKUP, "1"]]
    expect(console("th", has_text="VARCHAR")).to_contain_text(MARKUP)
    console.press("Chart", "tab")
    expect(console(".chart .key")).to_contain_text("<img")
    console.shown.get_by_role("combobox").nth(1).select_option(MARKUP)
    expect(console(".plot title")).to_have_text(MARKUP)

    console.press("read 1 of 1 segment", "link")
    expect(console("h1")).to_have_text(MARKUP)
    assert console.rows()[1] == [MARKUP, "VARCHAR", "Clustering key 1"]
    console.shown.get_by_role("application").press("ArrowRight")
    expect(console(".tooltip")).to_contain_text(f"All time{MARKUP} to {MARKUP}")

    console.go("Query")
    console.run(f"SELECT {QUOTED}", "Failed")
    expect(console(".failure .message")).to_contain_text(MARKUP)
    console.go("Statements")
    expect(console(".failure .message")).to_contain_text(MARKUP)


def test_running_statements_are_drawn_and_can_be_canceled(console, server):
    for sql in (ENDLESS, f"INSERT INTO never SELECT ({ENDLESS}) AS n PARTITIONED BY ALL"):
        console.start(sql)
        expect(console(".stage.running").first).to_contain_text("generate")
        console.press("Cancel")
        console.ends("Canceled")

    task = server.submit(ENDLESS)
    console.go("Statements")
    expect(console(".identity")).to_contain_text(task)
    expect(console(".stage.running")).to_contain_text(re.compile(r"[1-9][\d,]*/[\d,]+ tasks"))
    console.press("Cancel")
    expect(console("h1")).to_have_text("Canceled")
    expect(console(".choices .state.running")).to_have_count(0)


def test_the_graph_has_each_stage_and_input_and_no_cards_overlap(console, server):
    task = server.run(
        """SET rowsPerTask = 10000; SET sqlJoinAlgorithm = 'sortMerge';
        WITH a AS (SELECT MOD(n, 9000) AS k, COUNT(*) AS c
                   FROM TABLE(GENERATE_SERIES(1, 30000)) AS t(n) GROUP BY 1)
        SELECT x.c, COUNT(*) FROM a x JOIN a y ON x.k = y.k + 1
        WHERE x.c > (SELECT AVG(c) FROM a) GROUP BY 1"""
    )
    stages = server.get(f"/msq/statements/{task}").json()["report"]["stages"]
    assert max(len(stage["inputs"]) for stage in stages) > 1
    console.page.goto(f"{server.url}/#/statements/{task}")
    expect(console(".stage")).to_contain_text([f"Rows{stage['rows']:,}Bytes" for stage in stages])
    expect(console(".edge")).to_have_count(sum(len(stage["inputs"]) for stage in stages))
    places = console(".stage").evaluate_all("all => all.map(e => [e.offsetLeft, e.offsetTop])")
    assert len(set(map(tuple, places))) == len(stages)


def test_a_table_shows_its_history_and_the_segments_last_read(console, server):
    server.run(
        """SET rowsPerSegment = 100;
        REPLACE INTO visits OVERWRITE ALL
        SELECT TIME_SHIFT(TIMESTAMP '2031-05-06', 'P1D', n / 200) AS __time, MOD(n, 200) AS k
        FROM TABLE(GENERATE_SERIES(0, 599)) AS t(n) PARTITIONED BY DAY CLUSTERED BY k"""
    )
    console.run("SELECT * FROM visits WHERE __time >= TIMESTAMP '2031-05-07' AND k = 150")
    console.press("read 2 of 6 segments", "link")
    expect(console(".segments.read rect")).to_have_count(2)
    expect(console(".segments:not(.read) rect")).to_have_count(4)
    console.press("Segments", "tab")
    read = [row[:4] for row in console.rows() if row[-1] == "Read"]
    assert read == [[f"2031-05-0{d} to 2031-05-0{d + 1}", "100", "199", "100"] for d in (7, 8)]

    server.rows("EXPLAIN SELECT * FROM visits")
    console.page.reload()
    expect(console(".segment-map .key")).to_have_text(["2 read", "4 not read"])

    server.rows("SELECT * FROM visits WHERE k = 1000")
    console.page.reload()
    expect(console(".segment-map .key")).to_have_text(["0 read", "6 not read"])

    server.run("DELETE FROM visits")
    console.page.reload()
    expect(console.shown).to_contain_text("No segments")
    console.press("History", "tab")
    assert [row[2:5] for row in console.rows()] == [
        ["DELETE", "−600", "−6"],
        ["REPLACE", "+600", "+6"],
    ]
    console.press("Query version 1")
    expect(console(".summary")).to_contain_text("100 rows")


def test_keys_keep_their_order_and_text_when_their_columns_widen(server):
    for row in ("10 AS n, 'ab' AS tag", "9.5 AS n, 'cd' AS tag"):
        server.run(f"INSERT INTO widened SELECT {row} PARTITIONED BY ALL CLUSTERED BY n, tag")
    server.run("INSERT INTO widened SELECT STRING_TO_MV('e,f', ',') AS tag PARTITIONED BY ALL")
    layout = server.call("POST", "/console/segments", json={"table": "widened"}).json()
    assert layout["keys"] == ["9.5, cd", "10.0, ab"]
    assert [segment["low"] for segment in layout["segments"]] == [1, 0, None]


def test_one_segment_can_be_found_among_a_year_of_hours(console, server):
    server.run(
        """REPLACE INTO hours OVERWRITE ALL
        SELECT TIME_SHIFT(TIMESTAMP '2031-01-01', 'PT1H', n) AS __time
        FROM TABLE(GENERATE_SERIES(0, 8759)) AS t(n) PARTITIONED BY HOUR"""
    )
    server.rows("SELECT * FROM hours WHERE __time = TIMESTAMP '2031-05-06 07:00:00'")
    console.page.goto(f"{server.url}/#/tables/hours")
    expect(console(".segment-map .key")).to_have_text(["1 read", "8,759 not read"])
    assert console(".segments.read rect").bounding_box()["width"] >= 2
    assert console(".segments rect").count() < 1000

    box = console(".plot").bounding_box()
    console.page.mouse.move(box["x"] + 300, box["y"] + 50)
    console.page.mouse.down()
    console.page.mouse.move(box["x"] + 400, box["y"] + 50)
    console.page.mouse.up()
    expect(console(".plot svg")).to_contain_text(re.compile(r"May \d"))
    console.press("Zoom to those read")
    console(".segments.read rect").hover()
    expect(console(".tooltip")).to_contain_text("2031-05-06 07:00 to 2031-05-06 08:00")


def test_files_are_previewed_and_loaded_as_chosen(console, server, inputs):
    (inputs / "o'clock-1.csv").write_text("at,city,junk,n\n1935817689,Lima,x,3\n")
    (inputs / "o'clock-2.csv").write_text("at,city,junk,n\n1935917689,Oslo,y,4\n")
    console.go("Load")
    expect(console(".allowed")).to_contain_text(str(inputs))
    console.field("Path").fill(str(inputs.parent / "elsewhere.csv"))
    console.press("Preview")
    expect(console(".failure")).to_contain_text("--allow-read")

    console.field("Path").fill(str(inputs / "o'clock-*.csv"))
    console.press("Preview")
    console.field("Time column").select_option("at")
    console.field("Counted since").select_option("Seconds")
    console.field("Partition by").select_option("Hour")
    console.field("Keep junk").uncheck()
    console.field("Cluster by").select_option("city")
    console.field("Name for city").fill("n")
    expect(console.shown.get_by_role("button", name="Load")).to_be_disabled()
    console.field("Name for city").fill("town")
    expect(console("th[scope]")).to_contain_text(["__time", "town", "n"])
    expect(console("pre")).to_contain_text('PARTITIONED BY HOUR\nCLUSTERED BY "town"')
    console.press("Load")
    console.ends()
    assert server.rows("SELECT * FROM o_clock ORDER BY n") == [
        {"__time": "2031-05-06T07:08:09.000Z", "town": "Lima", "n": 3},
        {"__time": "2031-05-07T10:54:49.000Z", "town": "Oslo", "n": 4},
    ]

    console.field("Format").select_option("CSV")
    console.press("Preview")
    expect(console(".content")).to_contain_text('This replaces the rows and columns of "o_clock"')
    console.field("This table exists").select_option("Add to its rows")
    expect(console("pre")).to_contain_text('INSERT INTO "o_clock"')
    assert len(console.rows()) == 2


def test_pasted_text_is_quoted_into_the_statement(console, server):
    value, table = f"{MARKUP} \\ ; --", f"pasted {MARKUP}"
    console.go("Load")
    console.press("Pasted text", "tab")
    console.field("CSV, TSV or JSON").fill(json.dumps({"when": "06 of 05, 2031", MARKUP: value}))
    console.press("Preview")
    console.field("Time column").select_option("when")
    expect(console(".content")).to_contain_text("Some rows get no time")
    console.field("Pattern, unless").fill("dd 'of' MM, yyyy")
    expect(console(".grid")).to_contain_text("2031-05-06T00:00:00.000Z")
    console.shown.get_by_role("textbox", name="Table").fill(table)
    console.field("Cluster by").select_option(MARKUP)
    console.press("Load")
    console.ends()
    console.press("Show the first rows")
    console.ends()
    console("td.long").click()
    assert console.rows() == [["2031-05-06T00:00:00.000Z", value]]
    assert {"table_name": table} in server.rows("SHOW TABLES")
