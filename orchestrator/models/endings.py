"""Decides how a reply ended, and what it used, from the server's own words.

Pydantic AI reads what the model said. It is lenient about the rest: it takes a missing finish reason for a normal one,
and missing counts for zero. A score and a bill need better evidence, so those are read here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.api import Usage
from orchestrator.models import faults
from orchestrator.models.context_errors import RequestSize
from orchestrator.models.faults import CallFailure
from orchestrator.models.raw_replies import Json, RawReply

Ending = Literal["complete", "cut_off", "refused"]
_TOOL_CALLS = ("tool_calls", "tool_call", "tool_use", "function_call")
_FINISH_REASONS: dict[Ending, tuple[str, ...]] = {
    "complete": (
        *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"),
        *_TOOL_CALLS,
    ),
    "cut_off": ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    "refused": (
        *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
        *("safety", "image_safety", "prohibited_content", "blocklist", "spii", "recitation", "model_armor"),
    ),
}
KNOWN = {reason: ending for ending, reasons in _FINISH_REASONS.items() for reason in reasons}
"""By finish reason, in lower case, the ending that it stands for."""
_PROVIDERS_FAULTS = (
    *("error", "failed", "abort", "cancelled", "network_error", "insufficient_system_resource"),
    *("malformed_function_call", "function_call_filter", "malformed_model_output", "malformed_tool_use"),
    *("malformed_response", "unexpected_tool_call"),
)
"""The finish reasons of a reply that went wrong at the provider, and that another try may mend."""


@dataclass
class ServerReport:
    """What an answer says about itself, besides the model's words. Later events replace what earlier ones said."""

    finish_reason: str = ""
    native_finish_reason: str = ""
    """The finish reason that OpenRouter was given by the model's provider."""
    block_reason: str = ""
    """Why Google did not let the model see the prompt."""
    error: Any = None
    used: Json = field(default_factory=dict)
    """The usage block."""
    is_whole: bool = False
    """Whether the answer is known to have arrived in full, even if it has no finish reason."""
    wrote_past_usage: bool = False
    """Whether Claude went on writing after the latest usage block, as it does after the one that opens a stream."""
    is_from_ollama: bool = False

    @classmethod
    def of(cls, raw: RawReply) -> "ServerReport":
        report = cls(is_whole=raw.form == "whole" or raw.content.rstrip().endswith(b"[DONE]"))
        for event in raw.events:
            report._read(event)
            for name in ("message", "response", "delta", "x_groq"):
                if isinstance(event.get(name), dict):
                    report._read(event[name])
        return report

    @property
    def is_usage_partial(self) -> bool:
        """Whether the usage block counts only the start of the reply, so that the call's cost is unknown."""
        broke_off = not (self.is_whole or self.finish_reason or self.block_reason or self.error)
        return broke_off or self.wrote_past_usage

    def _read(self, part: Json) -> None:
        used = _object(part.get("usage") or part.get("usageMetadata"))
        if used.get("totalTokenCount"):
            # Each of Gemini's blocks stands alone, and a count that it leaves out is 0.
            self.used = {}
        self.used |= {name: value for name, value in used.items() if value or name not in self.used}
        if used or part.get("type") == "content_block_delta":
            self.wrote_past_usage = not used
        choice = _first(part.get("choices") or part.get("candidates"))
        is_error = "error" in (part.get("type"), part.get("object"))
        self.error = part.get("error") or choice.get("error") or (part if is_error else self.error)
        self.native_finish_reason = str(choice.get("native_finish_reason") or self.native_finish_reason)
        self.block_reason = str(_object(part.get("promptFeedback")).get("blockReason") or self.block_reason)
        self.is_from_ollama |= part.get("system_fingerprint") == "fp_ollama"
        stated = (
            *(choice.get("finish_reason"), choice.get("finishReason"), part.get("stop_reason"), part.get("stopReason")),
            _object(part.get("incomplete_details")).get("reason"),
            part.get("status") if "output" in part or part.get("object") == "response" else None,
            "completed" if part.get("type") == "response.completed" else None,
        )
        self.finish_reason = str(next(filter(None, stated), self.finish_reason))


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _first(choices: Any) -> Json:
    """The choice with the index 0, which is the only one that is read."""
    objects = map(_object, choices if isinstance(choices, list) else ())
    return next((choice for choice in objects if not choice.get("index")), {})


def ending_of(report: ServerReport, size: RequestSize, endings: Mapping[str, str]) -> Ending:
    """How the reply ended. Raises `CallFailure` unless the model ended it, or a limit or a policy did.

    `endings` is the model's setting of that name, which goes before what is known here.
    """
    if report.error:
        raise faults.from_error_in_reply(report.error, size, endings)
    written = report.block_reason or report.finish_reason
    accepted = endings.get(written)
    if accepted == "overlong":
        raise CallFailure("overlong", f'the finish reason is "{written}"')
    for ending in _FINISH_REASONS:
        if accepted == ending:
            return ending
    if report.block_reason:
        return "refused"
    # Google's compatible server adds a detail after a colon.
    reason = written.lower().partition(":")[0]
    how_to_accept = f'To grade such replies as they are, set `endings: {{"{written}": complete}}`.'
    if reason in _PROVIDERS_FAULTS or report.native_finish_reason.lower() in _PROVIDERS_FAULTS:
        stated = report.native_finish_reason or written
        raise CallFailure("transient", f'the provider ended the reply with "{stated}". {how_to_accept}')
    if reason in ("", "queued", "in_progress") and not report.is_whole:
        raise CallFailure("transient", "the server's answer broke off before its end")
    if reason and reason not in KNOWN:
        raise CallFailure("invalid", f'the finish reason "{written}" is not known. {how_to_accept}')
    return KNOWN.get(reason, "complete")


def require_a_reply(report: ServerReport, usage: Usage | None, *, has_text: bool, has_tool_calls: bool) -> None:
    """Raises `CallFailure` if a reply that was not refused holds nothing, and nothing shows that the model meant it."""
    if report.finish_reason in _TOOL_CALLS and not (has_tool_calls or has_text):
        raise CallFailure("transient", "the server says that the model called a tool, and sent no call")
    if not (has_text or has_tool_calls or (report.finish_reason and usage and usage.output_tokens)):
        raise CallFailure("transient", "the server's answer holds no reply")
