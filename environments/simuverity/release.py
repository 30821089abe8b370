"""Reads a checkout of SimuVerity, and tells which of its files decide the evidence and which the score.

pyproject.toml  src/simuverity/
tasks/<ID>/  task.json  public_spec.json  official_scenarios.json  extractor/  scorer.py  scorer/  vendor/  reference/
"""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from actors.folders import files_under
from orchestrator import BadInput, File, Output

ABLATION = frozenset(
    {"XAERO-07", "XAUTO-07", "XBATT-05", "XCOMM-06", "XELEC-07"}
    | {"XFLUID-08", "XMECH-06", "XMED-10", "XROBO-02", "XTHERM-06"}
)
DOMAINS = {
    "XAERO": "aerospace",
    "XAUTO": "automotive",
    "XBATT": "battery",
    "XCOMM": "communications",
    "XELEC": "power-electronics",
    "XFLUID": "fluids",
    "XMECH": "mechanics",
    "XMED": "medical",
    "XROBO": "robotics",
    "XTHERM": "thermal",
}
_MEASURES_ITS_REFERENCE = {"XAUTO-13"}
_NOT_GRADING = ("adapters/", "orchestrator/", "doctor.py")
_ONLY_SCORING = ("evaluation/scoring.py", "evaluation/offline_worker.py")


def _files(folder: Path) -> dict[str, File]:
    return {name: File.at(path) for name, path in files_under(folder).items()}


def _json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8-sig"))


def _path(binding: Any) -> str:
    """The path in a manifest's entry, which is either the path itself or an object with a `path`."""
    return str(binding["path"] if isinstance(binding, dict) else binding)


@dataclass(frozen=True)
class Released:
    """One task of the release.

    `evaluator` and `scorer` hold the digests, by name, of the files that each depends on.
    """

    id: str
    domain: str
    prompt: str
    model: str
    groups: list[str]
    evaluator: dict[str, str]
    scorer: dict[str, str]
    solution: Output | None

    @classmethod
    def read(cls, folder: Path) -> "Released":
        task, files = _json(folder / "task.json"), _files(folder)
        name, model = task["task_id"], task["required_model_file"]
        unread = () if name in _MEASURES_ITS_REFERENCE else ("reference/",)
        graded = {n: file.digest for n, file in files.items() if not (n.startswith(unread) or n.endswith(".md"))}
        scoring = _only_scoring(folder, task)
        return cls(
            name,
            name.partition("-")[0],
            _json(folder / _path(task.get("public_spec", "public_spec.json")))["prompt"],
            model,
            task.get("applicable_groups", []),
            {n: digest for n, digest in graded.items() if n not in scoring and not n.startswith("scorer/")},
            graded,
            _solution(task.get("reference", {}), model, files),
        )


def _only_scoring(folder: Path, task: dict[str, Any]) -> set[str]:
    """The files that only the scorer uses, and that therefore cannot affect the evidence.

    They are its script and the modules in its manifest, less any that the task's `extractor` entry or the extractor's
    manifest names.
    """
    names, mentioned = {_path(task.get("scorer", "scorer.py"))}, json.dumps(task.get("extractor"))
    if (listing := folder / "scorer/manifest.json").is_file():
        names |= {module["path"] for module in _json(listing).get("source_modules", [])}
    if (listing := folder / "extractor/manifest.json").is_file():
        mentioned += json.dumps(_json(listing))
    return {name for name in names if json.dumps(name) not in mentioned}


def _solution(reference: dict[str, Any], model: str, files: dict[str, File]) -> Output | None:
    """The task's reference model under the name that a candidate must have, or None if there is no usable one.

    Without MATLAB, an .mdl cannot become an .slx.
    """
    entry, prefix = reference.get("entrypoint", ""), f"{reference.get('path', 'reference/files')}/"
    usable = reference.get("materialization") == "bundled" and entry in files
    if not usable or PurePosixPath(entry).suffix != PurePosixPath(model).suffix:
        return None
    beside = {name.removeprefix(prefix): file for name, file in files.items() if name.startswith(prefix)}
    beside.pop(entry.removeprefix(prefix), None)
    return Output(files=beside | {model: files[entry]})


@dataclass(frozen=True)
class Release:
    """A checkout of SimuVerity. `evaluator` and `scorer` are the digests of the code that all tasks share."""

    root: Path
    evaluator: dict[str, str]
    scorer: dict[str, str]

    @staticmethod
    def root_of(path: Path) -> Path:
        for root in (path, path / "SimuVerity-benchmark"):
            if all((root / name).exists() for name in ("pyproject.toml", "tasks", "src/simuverity/cli.py")):
                return root
        raise BadInput(f"path: {path} is not a checkout. Run: git clone https://github.com/SimuVerity/SimuVerity")

    @classmethod
    def at(cls, path: Path) -> "Release":
        root = cls.root_of(path)
        code = {n: file for n, file in _files(root / "src/simuverity").items() if not n.startswith(_NOT_GRADING)}
        return cls(
            root,
            {f"src/{name}": file.digest for name, file in code.items() if name not in _ONLY_SCORING},
            {f"src/{name}": file.digest for name, file in code.items() if name.endswith(".py")},
        )

    def tasks(self) -> list[Released]:
        found = []
        for manifest in sorted(self.root.glob("tasks/*/task.json")):
            try:
                found.append(Released.read(manifest.parent))
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                raise BadInput(f"path: {manifest.parent} is not a task in the released form ({error!r})") from None
        return found
