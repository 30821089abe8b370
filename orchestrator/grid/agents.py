"""An agent of the experiment, with the digest that its replies are stored under."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator import keys
from orchestrator.agents.builtin import profile_of
from orchestrator.agents.profile import AgentProfile
from orchestrator.api import Agent
from orchestrator.experiment import Variant
from orchestrator.plugins import loading, object_digests

_NEVER_KEYED = frozenset({"concurrency", "environments", "licences"})


@functools.cache
def _released_code() -> dict[str, list[str]]:
    """By module, the code digests that the bundled baselines' keys had in the first release.

    Those agents are loaded as plug-ins, so any edit to the files that they import would otherwise change their keys.
    As with the built-in agents, a fix to them therefore leaves stored replies as they are, until `salt` changes.
    """
    return dict(json.loads(Path(__file__).with_name("released_code.json").read_bytes()))


@dataclass(frozen=True)
class ResolvedAgent:
    """An agent's settings, with the digest of all that decides its replies."""

    variant: Variant[Agent]
    digest: str
    parts: Mapping[str, Any]
    """What went into the digest, to explain a change."""
    released_digest: str
    """The digest as the first release had it: without dot-files, and without modules that are imported at run time."""

    @classmethod
    def of(cls, variant: Variant[Agent]) -> ResolvedAgent:
        agent, module = variant.value, type(variant.value).__module__
        profile = profile_of(agent)
        hashed_paths = list(profile.hashed_folders)

        def hashed(path: Path) -> str:
            hashed_paths.append(path)
            return keys.path_digest(path)

        with loading.blamed_on(variant.place):
            # Leaving defaults out lets a later release add a setting without changing any key.
            unkeyed = _NEVER_KEYED | agent.operational
            parts = keys.settings_of(agent, unkeyed, hashed, object_digests.digest, exclude_defaults=True)
            parts |= profile.identity()
            newer_parts: dict[str, list[str]] = {}
            if not module.startswith("orchestrator.agents."):
                # A plug-in's default may be a file, or come from the environment, so its code does not cover it.
                unkeyed = agent.operational.union(Agent.model_fields)
                parts |= keys.settings_of(agent, unkeyed, hashed, object_digests.digest)
                if variant.is_users_object:
                    settings = [value for name, value in agent if name not in unkeyed]
                    parts["its code"] = object_digests.code_in([type(agent), *settings])
                    parts["its private attributes"] = object_digests.digest(agent.__pydantic_private__)
                elif module in _released_code():
                    parts["its code"] = _released_code()[module]
                else:
                    code = loading.agent_code(module)
                    parts["its code"] = sorted(digest for _, digest in code)
                    more_code = loading.agent_code(module, at_run_time=True) - code
                    newer_parts["its other code"] = sorted(digest for _, digest in more_code)
            newer_parts["its dot-files"] = [keys.digest(found) for found in map(keys.dot_files, hashed_paths) if found]
            parts["kind"] = type(agent).__name__ if variant.is_users_object else type(agent).__qualname__
        all_parts = parts | {name: digests for name, digests in newer_parts.items() if digests}
        return cls(variant, keys.digest(all_parts), all_parts, keys.digest(parts))

    @functools.cached_property
    def definition(self) -> Agent:
        return self.variant.value

    @functools.cached_property
    def module(self) -> str:
        """The module that a worker imports for the agent."""
        return "__main__" if self.variant.is_users_object else type(self.definition).__module__

    @functools.cached_property
    def profile(self) -> AgentProfile:
        return profile_of(self.definition)

    @functools.cached_property
    def changed_by(self) -> Sequence[str]:
        """The fixes that changed what this agent is given for the same settings."""
        return self.profile.changed_by()

    @functools.cached_property
    def name(self) -> str:
        return self.variant.name

    @functools.cached_property
    def lane(self) -> str:
        return f"agent {self.name}"

    @functools.cached_property
    def is_canned(self) -> bool:
        """Whether the agent's replies exist before the run, and so cost nothing."""
        return self.profile.existing_replies is not None

    @functools.cached_property
    def sees_modes(self) -> bool:
        """Whether the agent can tell that one of a task's files is executable."""
        return self.profile.has_workspace or not self.profile.is_built_in
