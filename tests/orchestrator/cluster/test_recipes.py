import contextlib
import json
import os
import shlex
import time
from importlib import resources
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.lab import BENCHGRID
from tests.support.machine import CHECKOUT
from tests.support.network import Machine

RECIPES = CHECKOUT / "cluster"


def test_the_launcher_file_fits_rays_schema():
    schema = json.loads(resources.files("ray").joinpath("autoscaler/ray-schema.json").read_text())
    assert (
        list(jsonschema.Draft7Validator(schema).iter_errors(yaml.safe_load((RECIPES / "launcher.yaml").read_text())))
        == []
    )


def test_the_kuberay_job_has_a_valid_command_and_our_ray(lab):
    spec = yaml.safe_load((RECIPES / "rayjob.yaml").read_text())["spec"]
    _, *words = shlex.split(spec["entrypoint"])
    assert "/sweep/sweep.yaml" in lab.command(*words, status=2).stderr
    assert f"ray=={spec['rayClusterSpec']['rayVersion']}\n" in (CHECKOUT / "requirements.txt").read_text()


@pytest.mark.lengthy
@pytest.mark.needs("ip", "nsenter")
def test_the_slurm_script_starts_a_cluster_and_keeps_to_the_jobs_end(lab):
    lab.write("bin/scontrol", "#!/bin/sh\necho 10.9.0.2; echo second", executable=True)
    lab.write("bin/srun", '#!/bin/sh\nshift 4; exec "$@" --min-worker-port=11000 >/dev/null 2>&1', executable=True)
    lab.questions(2)
    long = {"kind": "command", "run": ["cat"], "sandbox": "none", "time_limit": 7200}
    lab.experiment({"oracle": {"kind": "oracle"}, "long": long})
    job = {"SLURM_JOB_NODELIST": "n", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "1"}
    path = f"{lab.folder}/bin:{Path(BENCHGRID).parent}:{os.environ['PATH']}"
    machine = Machine("", [lab.folder], folder=lab.folder, PATH=path, **job)
    with contextlib.ExitStack() as stack:
        stack.callback(machine.power_off)
        machine.run("sh", "-c", "ip link add eth0 up type veth && ip address add 10.9.0.2/24 dev eth0")
        end = {"SLURM_JOB_END_TIME": str(int(time.time()) + 3600)}
        with open(lab.home / "log", "w") as log:
            status = machine.start("bash", RECIPES / "sweep.sbatch", "exp.yaml", environment=end, stdout=log).wait(400)
    assert status == 1, (lab.home / "log").read_text()
    assert lab.trials()["status"].to_pylist() == ["scored", "scored", "pending", "pending"]
