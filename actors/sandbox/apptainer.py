"""The Apptainer back end: an image's programs, with no daemon and no root."""

import os
import shutil
import subprocess
from pathlib import Path

from actors.programs.run import Launch
from actors.sandbox.confinement import Confinement, Mount, RunRequest, SandboxError, mounts_for

_ISOLATED = ("--containall", "--no-eval", "--no-privs", "--no-mount", "hostfs,bind-paths,cwd")
_NO_NETWORK = ("--net", "--network", "none")


def _exec_command(confinement: Confinement) -> list[str]:
    if not (program := shutil.which("apptainer")):
        raise SandboxError("Apptainer is not on the PATH. On a cluster, try: module load apptainer")
    return [program, "--silent", "exec", *_ISOLATED, *(() if confinement.network else _NO_NETWORK)]


def _host_environment(scratch: Path | str) -> dict[str, str]:
    """The variables for the `apptainer` command: only PATH and a private config folder.

    The user's others, such as APPTAINER_BIND, could open the sandbox.
    """
    return {"PATH": os.environ.get("PATH", os.defpath), "APPTAINER_CONFIGDIR": f"{scratch}/apptainer"}


def require(confinement: Confinement) -> None:
    words = _exec_command(confinement)
    if not (confinement.image and os.path.exists(confinement.image)):
        raise SandboxError(f"there is no image {confinement.image}. Make a .sif file with `apptainer build`.")
    command = [*words, confinement.image, "/bin/sh", "-c", ":"]
    tried = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ.get("PATH", os.defpath)})
    if tried.returncode:
        raise SandboxError(f"Apptainer cannot run {confinement.image} here: {tried.stderr.strip()}")


def _mount_option(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.inside}"]
    if not mount.writable:
        fields.append("ro")
    return ",".join('"{}"'.format(field.replace('"', '""')) for field in fields)


def launch(confinement: Confinement, request: RunRequest) -> Launch:
    home = next(mount for mount in request.own if mount.inside.name == "home")
    words = [*_exec_command(confinement), "--home", f"{home.source}:{home.inside}", "--pwd", str(request.own[0].inside)]
    shown = list(confinement.mounts)
    if confinement.network:
        shown.append(Path("/etc/resolv.conf"))
    for mount in mounts_for(request, shown, confinement.hidden):
        if mount != home:
            words += ["--mount", _mount_option(mount)]
    # Not as arguments, which every user of the machine could read.
    env = {f"APPTAINERENV_{name}": value for name, value in request.env.items() if name != "HOME"}
    return Launch(
        [*words, str(confinement.image), *request.command], env | _host_environment(request.scratch), request.scratch
    )
