# An autoscaling cluster on AWS, for Ray's cluster launcher. From the checkout, with a wheel in dist/:
#   ray up cluster/launcher.yaml && ray dashboard cluster/launcher.yaml
#   benchgrid submit sweep.yaml store=s3://my-bucket/results --dashboard http://127.0.0.1:8265
cluster_name: benchgrid
max_workers: 20
idle_timeout_minutes: 5
provider: {type: aws, region: us-east-1}
auth: {ssh_user: admin}
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: {InstanceType: m7i.xlarge, ImageId: ami-of-debian-12}
  worker:
    min_workers: 1    # a run needs one node with each tool at its start
    max_workers: 20
    resources: {}
    node_config: {InstanceType: m7i.4xlarge, ImageId: ami-of-debian-12}
file_mounts:
  ~/dist: dist
  ~/.ray/auth_token: ~/.ray/auth_token    # from: ray get-auth-token --generate
  ~/keys.env: ~/.config/benchgrid/keys.env    # API keys and AWS_*, as NAME=value
setup_commands:
  - sudo apt-get update
  - sudo apt-get install -y --no-install-recommends python3-venv bubblewrap minetest-server ngspice nodejs octave
  - python3 -m venv ~/venv && ~/venv/bin/pip install ~/dist/*.whl
  - sudo ln -sf ~/venv/bin/ray ~/venv/bin/benchgrid /usr/local/bin/
head_start_ray_commands:
  - ray stop
  - >-
    set -a; . ~/keys.env; RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - set -a; . ~/keys.env; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
