"""Prepares a new worker: installs the plug-ins, checks that its node can do the work, and gives it its resource."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from actors.programs.run import end_descendants_with_this_process
from actors.resource import Resource
from actors.workers.build_id import build_id
from actors.workers.messages import Unfit
from orchestrator.api import BadInput
from orchestrator.models.providers import Target
from orchestrator.plugins import loading
from orchestrator.text.redaction import Redactor
from orchestrator.worker import file_transfer, packing, stdout


@dataclass(frozen=True)
class WorkerSetup:
    """The callable that prepares a new worker and gives its resource. The driver makes one for each pool."""

    bundle: file_transfer.FileBundle
    modules: Sequence[tuple[str, bytes]]
    """The installed modules that the driver hashed into keys, with their content. The worker must have the same."""
    secret_names: Sequence[str]
    pickled_resource: bytes
    """The pool's resource. It is unpickled only after the bundle, because its class may come from a plug-in."""
    versions: Mapping[str, str]
    imports: Sequence[str]
    """Modules to import now, so that a slow import counts against no step's time limit."""
    models: Sequence[Target]
    """The models whose SDKs are loaded now, for the same reason."""
    runs_plugins: bool
    pickled_requirements: bytes = b""
    """On a cluster, what the node has to meet."""
    build: str = ""
    """On a cluster, the driver's build id. A worker can start on a new node before the driver has checked that node."""

    def __call__(self) -> Resource | None:
        packing.redactor = Redactor(self.secret_names)
        stdout.divert()
        if self.runs_plugins:
            end_descendants_with_this_process()
        try:
            return self._prepare()
        except Exception as error:
            raise (Unfit(error) if self.pickled_requirements else error) from None

    def _prepare(self) -> Resource | None:
        if self.build and self.build != build_id():
            raise RuntimeError(f"it has build {build_id()} of Benchgrid, and the driver has {self.build}")
        loading.require_same_code(self.modules)
        self.bundle.unpack()
        for module in self.imports:
            importlib.import_module(module)
        for requirement in file_transfer.loads(self.pickled_requirements) if self.pickled_requirements else ():
            if problems := requirement.problems():
                raise BadInput(problems[0])
        if self.models:
            from orchestrator.models import exchange

            exchange.prepare(self.models)
        resource: Resource | None = file_transfer.loads(self.pickled_resource)
        if resource and (found := dict(resource.versions())) != self.versions:
            raise RuntimeError(f"this worker has {found}, but the driver has {self.versions}")
        return resource
