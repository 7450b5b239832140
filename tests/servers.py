"""Servers that the tests start on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

KEY, SECRET = "test-key", "test-secret-value"


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path_factory):
    """Keeps botocore from looking for real credentials, on disk or on the network."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("MSQ_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "segment-cache"))
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)


def program(name):
    found = shutil.which(name)
    if not found:
        required = os.environ.get("MSQ_TEST_SERVERS") == "required"
        (pytest.fail if required else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, is_ready, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_ready():
                assert server.poll() is None and time.monotonic() < deadline, f"{command[0]} failed"
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def moto_url():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture(scope="session")
def minio_url(tmp_path_factory):
    with minio_in(tmp_path_factory.mktemp("minio")) as url:
        yield url


@contextmanager
def minio_in(folder):
    import requests

    address = f"127.0.0.1:{free_port()}"
    command = [program("minio"), "server", "--quiet", "--address", address, folder / "data"]
    environment = {"HOME": str(folder), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    environment |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}

    def is_ready():
        with requests.Session() as session:
            session.trust_env = False
            try:
                return session.get(f"http://{address}/minio/health/cluster", timeout=5).ok
            except requests.RequestException:
                return False

    with running(command, is_ready, env=environment):
        yield f"http://{address}"


@pytest.fixture(params=["moto", "minio"])
def s3_url(request, monkeypatch, no_cloud):
    url = request.getfixturevalue(f"{request.param}_url")
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    return url


class Bucket:
    """A new, empty bucket."""

    def __init__(self, url):
        import boto3

        self.name, self.url = f"b{uuid.uuid4().hex}", url
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id=KEY, aws_secret_access_key=SECRET
        )
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        return f"s3://{self.name}/{key}"

    def keys(self, suffix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        found = (entry["Key"] for page in pages for entry in page.get("Contents", ()))
        return [key for key in found if key.endswith(suffix)]

    def source(self, **fields):
        return {"type": "s3", "endpointConfig": {"url": self.url}, **fields}


@pytest.fixture
def bucket(s3_url):
    return Bucket(s3_url)


@pytest.fixture(scope="session")
def postgres():
    """The `connectorConfig` of a new server."""
    initdb, server, probe = map(program, ("initdb", "postgres", "pg_isready"))
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(SECRET)
        if as_user:
            shutil.chown(folder, "nobody")
        options = {"cwd": folder, **as_user}
        create = [initdb, "-N", "-U", "tester", "-A", "password", "--pwfile=password", "-E", "UTF8"]
        subprocess.run([*create, "data"], check=True, capture_output=True, **options)
        where = ["-h", "127.0.0.1", "-p", port]
        command = [server, "-D", "data", "-k", "", *where]
        with running(command, lambda: subprocess.call([probe, "-q", *where]) == 0, **options):
            uri = f"jdbc:postgresql://127.0.0.1:{port}/postgres"
            yield {"connectURI": uri, "user": "tester", "password": SECRET}
