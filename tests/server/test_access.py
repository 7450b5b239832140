import pickle
import sqlite3
from contextlib import closing

import pytest
from ingest_support import extern
from servers import KEY, SECRET, Bucket

from ingest.access import Access
from ingest.destinations import destination_of
from ingest.sources.choice import source_at, source_described
from segments.errors import Error

SEVEN = [{"n": 7}]


def refusal(server, query, path="/druid/v2/sql"):
    reply = server.post(query, path)
    assert reply.status_code == 403, reply.text
    return reply.json()["errorMessage"].partition("\n")[0]


def forbidden():
    return pytest.raises(Error, match=r"^Forbidden")


@pytest.fixture(scope="module")
def links(home):
    folder = home / "open/links"
    folder.mkdir()
    (folder / "file.csv").symlink_to(home / "open-not/private.csv")
    (folder / "dangling.csv").symlink_to(home / "open-not/missing.csv")
    (folder / "within.csv").symlink_to(home / "open/a.csv")
    (folder / "folder").symlink_to(home / "open-not")
    (home / "out/link").symlink_to(home / "open-not")


def test_what_is_allowed(server, home, site, links):
    for place in (f"{home}/open/*.csv", f"{home}/open/links/within.csv", f"{site.url}/open/a.csv"):
        assert server.rows(f"SELECT n FROM '{place}'") == SEVEN
    server.run(f"INSERT INTO EXTERN(local(exportPath => '{home}/out/new')) AS CSV SELECT 7 AS n")
    assert [path.read_text().split()[1] for path in home.glob("out/new/*.csv")] == ["7"]
    refusal(server, f"SELECT * FROM '{home}/out/new'")


@pytest.mark.parametrize(
    "path",
    [
        "{}/open-not/private.csv",
        "{}/open-not/privat.csv",
        "{}/open/../open-not/private.csv",
        "{}/open*/private.csv",
        "{}/open/*/../../open-not/private.csv",
        "file://{}/open/%2e%2e/open-not/private.csv",
        "{}/open/links/file.csv",
        "{}/open/links/dangling.csv",
        "{}/open/links/f*.csv",
        "{}/open/links/folder/private.csv",
        "{}/open/links/folder/../open-not/private.csv",
        "{}/open/**/priv*.csv",
        "{}",
        "relative.csv",
        "~/a.csv",
    ],
)
def test_files(server, home, links, path):
    path = path.format(home)
    message = refusal(server, f"SELECT * FROM '{path}'")
    assert ("private" in message) <= ("private" in path)


def test_every_way_to_name_a_file(server, home):
    folder, path = f"{home}/open-not", f"{home}/open-not/private.csv"
    local = {"type": "local", "files": [path]}
    for source in (
        extern(local),
        extern({"type": "local", "baseDir": folder, "filter": "*"}),
        extern({"type": "combining", "delegates": [{"type": "inline", "data": "n"}, local]}),
        extern({"type": "fsspec", "paths": f"file://{path}"}),
        f"TABLE(localfiles(baseDir => '{home}/open', files => ARRAY['{path}']))",
    ):
        for form in ("SELECT * FROM", "EXPLAIN SELECT * FROM", "DESCRIBE"):
            refusal(server, f"{form} {source}")
        refusal(
            server, f"INSERT INTO t SELECT * FROM {source} PARTITIONED BY ALL", "/druid/v2/sql/task"
        )


@pytest.mark.parametrize("path", ["open/new", "out-not", "out/../new", "out/link/new"])
def test_exports(server, home, links, path):
    export = f"INSERT INTO EXTERN(local(exportPath => '{home}/{path}')) AS CSV SELECT 1 AS n"
    refusal(server, export, "/druid/v2/sql/task")
    assert not (home / path).exists()


def test_workers_check_again(tmp_path):
    (tmp_path / "open").mkdir()
    (path := tmp_path / "open/a.csv").write_text("n\n")
    access = Access.within([str(path.parent)], [str(path.parent)])
    [file] = source_at(str(path), "/", access).files
    folder = destination_of("local", {"exportPath": f"{path.parent}/new"}, "/", access)
    file, folder = pickle.loads(pickle.dumps((file, folder)))
    path.symlink_to(path.rename(tmp_path / "moved.csv"))
    (tmp_path / "open/new").symlink_to(tmp_path)
    with forbidden(), file.open():
        pass
    with forbidden(), folder.create("name"):
        pass


def test_an_allowed_file_does_not_show_its_neighbours(home):
    path = f"{home}/open-not/privat.csv"
    with pytest.raises(Error, match=r"There is no file \S+$"):
        source_at(path, "/", Access.within([path], []))


@pytest.mark.parametrize(
    "path",
    [
        "/a",
        "/open-not/a",
        "/open/../a",
        "/open/%2e%2e/a",
        "/open/..%2fa",
        "/open/%252e%252e/a",
        "/open/..;/a",
        "/open/..%5ca",
        "/open%2fa",
        "?/open/a",
    ],
)
def test_urls_and_redirects(server, site, path):
    site.seen.clear()
    site.redirects["/open/moved.csv"] = f"{site.url}{path}.csv"
    refusal(server, f"SELECT * FROM '{site.url}{path}.csv'")
    refusal(server, f"SELECT * FROM '{site.url}/open/moved.csv'")
    assert site.seen == ["/open/moved.csv"]


def test_hosts_headers_and_variables(server, site):
    def query(uri=f"{site.url}/open/a.csv", **fields):
        return "SELECT n FROM " + extern({"type": "http", "uris": [uri], **fields})

    def with_variable(name):
        password = {"type": "environment", "variable": name}
        return query(httpAuthenticationUsername="user", httpAuthenticationPassword=password)

    site.redirects["/open/near.csv"] = "/open/a.csv"
    assert server.rows(query(f"{site.url}/open/near.csv")) == SEVEN
    assert server.rows(with_variable("SHARED")) == SEVEN
    site.seen.clear()
    other = f"localhost:{site.server_port}"
    assert SECRET not in refusal(server, query(f"http://user:{SECRET}@{other}/open/a?{SECRET}"))
    refusal(server, query(f"{site.url}@{other}/open/a.csv"))
    refusal(server, query(requestHeaders={"Host": "other.example"}))
    refusal(server, with_variable("SHARED_NOT"))
    refusal(server, with_variable("UNSET"))
    assert site.seen == []


def test_jq_reads_no_file_or_variable(server, home):
    (home / "open-not/module.jq").write_text("hidden syntax")

    def flattened(program):
        spec = {"fields": [{"type": "jq", "name": "v", "expr": program}]}
        source = {"type": "inline", "data": "{}"}
        return server.post(f"SELECT v FROM {extern(source, {'type': 'json', 'flattenSpec': spec})}")

    assert flattened("[env.SHARED_NOT, $ENV.SHARED_NOT] | tostring").json() == [
        {"v": "[null,null]"}
    ]
    reply = flattened(f'include "module" {{search: "{home}/open-not"}}; .')
    assert reply.status_code == 400 and "hidden" not in reply.text


def test_sqlite(server, home):
    def query(folder, sql):
        connector = {"connectURI": f"jdbc:sqlite:{home}/{folder}/a.db"}
        database = {"type": "sqlite", "connectorConfig": connector}
        return "SELECT * FROM " + extern({"type": "sql", "database": database, "sqls": [sql]})

    with closing(sqlite3.connect(home / "open/a.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 7 AS n")
    assert server.rows(query("open", "SELECT n FROM t;")) == SEVEN
    refusal(server, query("open-not", "SELECT 1"))
    refusal(server, query("open", f"VACUUM INTO '{home}/copy.db'"))
    refusal(server, query("open", f"SELECT 1; ATTACH '{home}/copy.db' AS other"))


def test_postgresql(site):
    host = f"127.0.0.1:{site.server_port}"

    def planned(rest):
        database = {
            "type": "postgresql",
            "connectorConfig": {"connectURI": f"jdbc:postgresql://{rest}"},
        }
        source = {"type": "sql", "database": database, "sqls": ["SELECT 1"]}
        return source_described(source, "/", Access.within([f"jdbc:postgresql://{host}/db"], []))

    assert planned(f"user:password@{host}/db?ssl=true").files
    for rest in (
        "/db2",
        "",
        "/db?host=localhost",
        "/db?dbname=x",
        "/db?passfile=x",
        ",localhost/db",
    ):
        with forbidden():
            planned(host + rest)


def test_buckets(moto_url, site, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    bucket = Bucket(moto_url)
    root, allowed = f"s3://{bucket.name}", bucket.put("open/a.csv", "n\n7\n")
    private = bucket.put("open-not/a.csv", "n\n8\n")
    access = Access.within([f"{root}/open"], [f"{root}/out"])

    def uris(access=access, **fields):
        return [file.uri for file in source_described({"type": "s3", **fields}, "/", access).files]

    keys = {"accessKeyId": KEY, "secretAccessKey": SECRET}
    assert uris(prefixes=[f"{root}/open/"], endpointConfig={"url": moto_url}) == [allowed]
    for fields in (
        {"uris": [private]},
        {"uris": [f"{root}/open/../open-not/a.csv"]},
        {"objects": [{"bucket": bucket.name, "path": "open-not/a.csv"}]},
        {"prefixes": [f"{root}/open"]},
        {"prefixes": [root]},
        {"uris": [allowed], "endpointConfig": {"url": site.url}, "properties": keys},
        {"uris": [allowed], "proxyConfig": {"host": "127.0.0.1", "port": site.server_port}},
        {"uris": [allowed], "properties": {"assumeRoleArn": "arn:aws:iam::1:role/other"}},
        {"uris": [allowed], "type": "fsspec", "storageOptions": {"endpoint_url": site.url}},
    ):
        with forbidden():
            uris(**fields)
    with forbidden():
        source_at(f"{root}/open*/a.csv", "/", access)
    assert (
        destination_of("s3", {"bucket": bucket.name, "prefix": "out/a"}, "/", access).names() == []
    )
    for given in ({"prefix": "open/a"}, {"prefix": "out/a", "endpoint": site.url, **keys}):
        with forbidden():
            destination_of("s3", {"bucket": bucket.name, **given}, "/", access)

    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    wider = Access.within([f"{root}/open", moto_url], [])
    elsewhere = {"uris": [allowed], "endpointConfig": {"url": moto_url}}
    assert uris(wider, **elsewhere, properties=keys) == [allowed]
    with pytest.raises(Error, match="its own AWS credentials"):
        uris(wider, **elsewhere)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "env:",
        "https://",
        "s3://b/../c",
        "http://localhost/a?b",
        "postgresql://u:p@localhost/db",
    ],
)
def test_unclear_prefixes(prefix):
    with pytest.raises(Error, match="A prefix"):
        Access.within([prefix], [])
