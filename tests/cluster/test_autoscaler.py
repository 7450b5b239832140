"""Ray's own autoscaler, with its provider that starts each node as processes on this machine."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
from ray_nodes import eventually, loopback_home
from servers import free_port

import msq

HEAD_ID = "f" * 51 + "00000"
CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.02,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 1, "object_store_memory": 1 << 27},
            "node_config": {},
            "max_workers": 2,
        },
    },
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}


@pytest.fixture
def address():
    with loopback_home() as home:
        port = free_port()
        provider = CONFIG["provider"] | {"gcs_address": f"127.0.0.1:{port}"}
        Path(home, "cluster.json").write_text(json.dumps(CONFIG | {"provider": provider}))
        autoscaling = {
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        }
        command = ["ray", "start", "--head", "--block", f"--port={port}", "--num-cpus=0"]
        command += [f"--autoscaling-config={home}/cluster.json", "--include-dashboard=false"]
        command += ["--dashboard-agent-listen-port=0", f"--ray-client-server-port={free_port()}"]
        with mock.patch.dict(os.environ, MSQ_IDLE_SECONDS="1"):
            head = psutil.Popen(command, env=os.environ | autoscaling, stdout=subprocess.DEVNULL)
            try:
                eventually(Path(home, "ray/ray_current_cluster").exists)
                yield f"127.0.0.1:{port}"
            finally:
                for process in (*head.children(recursive=True), head):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                head.wait()


def test_a_statement_brings_nodes_which_go_when_it_is_done(address, tmp_path):
    import ray

    def cpus():
        return ray.cluster_resources().get("CPU", 0)

    with msq.connect(tmp_path, ray=address) as db:
        db.sql("SELECT 1")
        assert cpus() == 0
        running = db.submit(
            "SELECT SUM(MOD(n, 7)) FROM TABLE(GENERATE_SERIES(1, 100000000000)) AS s(n)"
        )
        eventually(lambda: cpus() == 2 and any(stage.tasks_done for stage in running.progress()))
        running.cancel()
        eventually(lambda: cpus() == 0)
