import pytest
from s3_proxy import proxy_to
from servers import Bucket

import msq
from segments.s3 import policy


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, no_cloud):
    """The folder that holds this test's own segment cache."""
    monkeypatch.setenv("MSQ_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(policy, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(policy, "_LONGEST_PAUSE", 0.01)
    return tmp_path / "cache"


@pytest.fixture
def server():
    """Tests that want both servers give this as a parameter."""
    return "minio"


@pytest.fixture
def bucket(request, server):
    return Bucket(request.getfixturevalue(f"{server}_url"))


@pytest.fixture
def proxy(bucket, monkeypatch):
    with proxy_to(bucket.url) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def s3(bucket, proxy):
    """A warehouse behind the proxy."""
    with msq.connect(f"s3://{bucket.name}/a/b", ray="off") as connection:
        yield connection


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path, monkeypatch):
    """Of an empty warehouse of each kind."""
    if request.param == "folder":
        return str(tmp_path / "warehouse")
    bucket = request.getfixturevalue("bucket")
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.url)
    return f"s3://{bucket.name}/warehouse"


@pytest.fixture
def db(location):
    with msq.connect(location, ray="off") as connection:
        yield connection
