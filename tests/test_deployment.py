"""cluster.yaml and the KubeRay example, as far as they can be checked without a cloud."""

import re
import subprocess
import tomllib
from pathlib import Path

import boto3
import pytest
import yaml
from moto import mock_aws
from ray.autoscaler._private.aws.config import bootstrap_aws
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
NEEDED_BY_PIP = {
    *PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    PROJECT["project"]["readme"],
    "pyproject.toml",
    "constraints.txt",
}


def read_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())


@pytest.fixture
def cluster():
    """With Ray's defaults filled in, as `ray up` sees it."""
    return prepare_config(read_yaml("cluster.yaml"))


def test_the_cluster_fits_rays_schema(cluster):
    validate_config(cluster)
    head, worker = cluster["available_node_types"].values()
    assert "InstanceMarketOptions" not in head["node_config"]
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert worker["min_workers"] == 0 < worker["max_workers"]
    assert cluster["auth_mode"] == "token"
    assert "--autoscaling-config" in cluster["head_start_ray_commands"][-1]


@pytest.mark.parametrize("node", ["head", "worker"])
def test_nodes_install_the_checkout_and_spill_to_their_own_disk(cluster, node):
    assert cluster["file_mounts"] == {f"~/msq-source/{path}": path for path in NEEDED_BY_PIP}
    steps = ["initialization_commands", f"{node}_setup_commands", f"{node}_start_ray_commands"]
    script = "\n".join(command for step in steps for command in cluster[step])
    subprocess.run(["bash", "-n", "-c", script], check=True)
    [installed] = re.findall(r"pip install .*", script)
    assert "~/msq-source" in installed.split()
    [scratch] = re.findall(r" TMPDIR=(\S+)", script)
    assert re.search(rf'Instance Storage.* mount .*"\$disk" {scratch} ', script)
    for kind in cluster["available_node_types"].values():  # AWS marks a local disk with a d.
        assert re.fullmatch(r"[a-z]\d[a-z]*d\.\w+", kind["node_config"]["InstanceType"])


def test_nodes_reach_the_bucket_by_role(cluster):
    resources = read_yaml("examples/aws-roles.yaml")["Resources"]
    parts = {name: resource["Properties"] for name, resource in resources.items()}
    roles = {p["InstanceProfileName"]: p["Roles"][0]["Ref"] for p in parts.values() if "Roles" in p}
    head, worker = (
        roles[kind["node_config"]["IamInstanceProfile"]["Name"]]
        for kind in cluster["available_node_types"].values()
    )
    for role in (head, worker):
        assert parts[role]["ManagedPolicyArns"] == [{"Ref": "BucketAccess"}]
    rights = parts[head]["Policies"][0]["PolicyDocument"]["Statement"]
    [passing] = [right for right in rights if right["Action"] == "iam:PassRole"]
    assert passing["Resource"] == {"Fn::GetAtt": [worker, "Arn"]}


def test_rays_provider_launches_each_node_with_only_ssh_open(cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # For the SSH key that Ray makes.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    with mock_aws():
        prepared = bootstrap_aws(AWSNodeProvider.fillout_available_node_types_resources(cluster))
        kinds = prepared["available_node_types"].values()
        [group] = {id for kind in kinds for id in kind["node_config"]["SecurityGroupIds"]}
        ec2 = boto3.resource("ec2", cluster["provider"]["region"])
        rules = ec2.SecurityGroup(group).ip_permissions
        provider = AWSNodeProvider(prepared["provider"], prepared["cluster_name"])
        for kind in kinds:
            profile = kind["node_config"]["IamInstanceProfile"]["Name"]
            boto3.client("iam").create_instance_profile(InstanceProfileName=profile)
            provider.create_node(kind["node_config"] | {"ImageId": "ami-12345678"}, {}, 1)
        launched = [(node.instance_lifecycle, node.tags) for node in ec2.instances.all()]
    assert [lifecycle for lifecycle, _ in launched] == [None, "spot"]
    # The head's role may terminate only instances with this tag.
    assert all({"Key": "ray-cluster-name", "Value": "msq"} in tags for _, tags in launched)
    assert all(kind["resources"]["CPU"] > 0 for kind in kinds)
    opened = [rule for rule in rules if rule["IpRanges"] or rule["Ipv6Ranges"]]
    assert [(rule["FromPort"], rule["ToPort"]) for rule in opened] == [(22, 22)]
    assert {pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]} == {group}


def test_the_kuberay_image_holds_the_checkout_and_the_pinned_ray():
    dockerfile = (ROOT / "examples/kuberay/Dockerfile").read_text()
    copied = re.findall(r"COPY --chown=ray (.*) \S+", dockerfile)
    assert set(" ".join(copied).split()) == NEEDED_BY_PIP
    [pinned] = re.findall(r"^ray==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    assert f"FROM rayproject/ray:{pinned}-" in dockerfile
    job = read_yaml("examples/kuberay/rayjob.yaml")
    assert job["spec"]["rayClusterSpec"]["rayVersion"] == pinned
