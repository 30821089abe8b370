"""The bubblewrap back end: this machine's programs, and none of its data."""

import shutil
import subprocess
from pathlib import Path

from actors.programs.run import Launch
from actors.sandbox.confinement import Confinement, RunRequest, SandboxError, mounts_for

_SYSTEM = (
    *(f"/{name}" for name in ("bin", "sbin", "lib", "lib32", "lib64")),
    *(f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "local")),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache", "localtime", "os-release", "mime.types")),
    *(f"/etc/{name}" for name in ("passwd", "group", "hosts", "nsswitch.conf", "ssl/certs", "pki/tls/certs")),
)
_ISOLATED = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--proc", "/proc")


def _program() -> str:
    if program := shutil.which("bwrap"):
        return program
    raise SandboxError("bubblewrap is not installed. Run: sudo apt-get install bubblewrap")


def require(confinement: Confinement) -> None:
    tried = subprocess.run([_program(), "--ro-bind", "/", "/", *_ISOLATED, "true"], capture_output=True, text=True)
    if tried.returncode:
        raise SandboxError(f"bubblewrap cannot make a sandbox here: {tried.stderr.strip()}")


def launch(confinement: Confinement, request: RunRequest) -> Launch:
    words = [_program(), *_ISOLATED, "--dev", "/dev"]
    shown = [*map(Path, _SYSTEM), *confinement.mounts]
    if confinement.network:
        # It keeps this machine's name, by which a licence server lists the seats that it takes.
        words.append("--share-net")
        shown.append(Path("/etc/resolv.conf"))
    else:
        words += ["--hostname", "localhost"]
    for mount in mounts_for(request, shown, confinement.hidden):
        if mount.inside.parent == Path("/") and mount.source.parent == Path("/usr"):
            words += ["--symlink", str(mount.source), str(mount.inside)]
        else:
            words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.inside)]
    # A user who is root outside would otherwise still own the kernel's settings.
    words += ["--ro-bind", "/proc/sys", "/proc/sys", "--remount-ro", "/", "--chdir", str(request.own[0].inside)]
    return Launch([*words, "--", *request.command], request.env, request.scratch)
