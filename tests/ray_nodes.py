"""A real Ray cluster of several nodes on loopback, each with a scratch folder of its own."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

# A dead node is noticed in a few seconds, and a busy one is not taken for dead.
_HEALTH = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.05)
    return found


@contextmanager
def loopback_home():
    """A folder and an environment in which Ray stays on loopback, and asks no cloud where it is."""
    # Not under tmp_path, which is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "token").write_text(secrets.token_hex(32))
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_TOKEN_PATH": f"{home}/token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_worker_niceness": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        with mock.patch.dict(os.environ, settings):
            from ray._private import ray_constants
            from ray._raylet import AuthenticationTokenLoader

            ray_constants.ENABLE_RAY_CLUSTER = False  # In case Ray was imported before.
            AuthenticationTokenLoader.instance().reset_cache()
            yield home


class Nodes:
    def __init__(self, cluster, home):
        self._cluster, self._home = cluster, home
        self.scratch = {}  # By node id.
        self._started = []

    @property
    def address(self):
        return self._cluster.address

    @property
    def head(self):
        return self._cluster.head_node

    @property
    def workers(self):
        return sorted(self._cluster.worker_nodes, key=lambda node: node.node_id)

    def add(self, cpus=1, **options):
        scratch = tempfile.mkdtemp(dir=self._home)
        own = mock.patch.dict(os.environ, TMPDIR=scratch, MSQ_CACHE_DIR=f"{scratch}/cache")
        with own, chdir(scratch):
            options = {"include_dashboard": False, "object_store_memory": 1 << 28, **options}
            # Any other Ray on the machine may have the usual port, and jobs need this one.
            options["dashboard_agent_listen_port"] = 0
            node = self._cluster.add_node(num_cpus=cpus, **options)
        self.scratch[node.node_id] = Path(scratch)
        return node

    def remove(self, node):
        self._started += self.processes(node)
        self._cluster.remove_node(node, allow_graceful=False)

    def processes(self, node, name=""):
        found = []
        for _, process in node.live_processes():
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        found += [child] if child.name().startswith(name) else []
        return found

    def job(self, *arguments, **options):
        """Runs `ray job ...`."""
        command = ["ray", "job", arguments[0], f"--address=http://{self.head.webui_url}"]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run([*command, *arguments[1:]], **output, **options)

    def stop(self):
        for node in self._cluster.list_all_nodes():
            self._started += self.processes(node)
        self._cluster.shutdown()
        for process in self._started:  # Ray's agents would linger for a minute.
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def ray_nodes(workers=2, head_cpus=0, jobs=False):
    """A head, with the job server if `jobs`, and worker nodes of one CPU."""
    with loopback_home() as home:
        from ray.cluster_utils import Cluster

        nodes = Nodes(Cluster(shutdown_at_exit=False), home)
        try:
            nodes.add(head_cpus, include_dashboard=jobs, dashboard_port=0, _system_config=_HEALTH)
            for _ in range(workers):
                nodes.add()
            yield nodes
        finally:
            nodes.stop()
