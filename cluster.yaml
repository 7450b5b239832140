# An autoscaling Ray cluster for msq on AWS. docs/deploying.md has the steps.
# Run `ray up cluster.yaml` from this folder, after creating the roles of examples/aws-roles.yaml.
cluster_name: msq
max_workers: 16
idle_timeout_minutes: 5
auth_mode: token

# Ray makes a security group that lets in SSH and the cluster's own nodes, and nothing else.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # On demand, because the job and its controller run here.
  head:
    resources: {}
    node_config:
      <<: &machine
        ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
        MetadataOptions:
          HttpTokens: required
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 50, VolumeType: gp3, Encrypted: true}
      InstanceType: m6id.xlarge
      IamInstanceProfile:
        Name: msq-head
  spot_worker:
    min_workers: 0
    max_workers: 16
    resources: {}
    node_config:
      <<: *machine
      InstanceType: m6id.4xlarge
      InstanceMarketOptions:
        MarketType: spot
      # Ray gives a worker no role of its own accord.
      IamInstanceProfile:
        Name: msq-worker

# Only what pip needs: the whole checkout would bring .venv and any warehouse in it.
file_mounts:
  ~/msq-source/msq: msq
  ~/msq-source/ingest: ingest
  ~/msq-source/segments: segments
  ~/msq-source/pyproject.toml: pyproject.toml
  ~/msq-source/constraints.txt: constraints.txt
  ~/msq-source/README.md: README.md
rsync_exclude: [__pycache__]

# The instance's own NVMe disk takes shuffled and spilled rows.
initialization_commands:
  - cloud-init status --wait || true
  - >-
    mountpoint -q /mnt/scratch || (
    disk=$(lsblk -dpno NAME,MODEL | grep -m1 "Instance Storage" | cut -d" " -f1) &&
    sudo mkfs.ext4 -q -E nodiscard "$disk" &&
    sudo mkdir -p /mnt/scratch &&
    sudo mount -o noatime "$disk" /mnt/scratch &&
    sudo chown ubuntu /mnt/scratch )

# RAY_TMPDIR keeps Ray's logs where `ray monitor` looks for them.
setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy -o DPkg::Lock::Timeout=300 python3-venv
  - python3 -m venv ~/venv
  - ~/venv/bin/pip install --quiet --constraint ~/msq-source/constraints.txt ~/msq-source boto3
  - >-
    grep -q TMPDIR ~/.bashrc ||
    echo 'export PATH=~/venv/bin:$PATH TMPDIR=/mnt/scratch RAY_TMPDIR=/tmp' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

# The dashboard, which takes jobs, is reached through `ray dashboard cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
