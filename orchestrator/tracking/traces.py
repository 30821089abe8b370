"""Writes trials' conversations to MLflow as traces, each linked to its agent's run and assessed with its verdict.

A trace's id follows from its trial, and its spans are written last, so this can be stopped anywhere and run again.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mlflow.entities import AssessmentSource, Feedback, Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient

from orchestrator import keys
from orchestrator.text.terminal import plain
from orchestrator.tracking import database
from orchestrator.tracking.pages import shown
from orchestrator.tracking.runs import mlflow_texts
from orchestrator.tracking.settings import sqlite_path
from orchestrator.tracking.spans import TrialSpans, reply_of, token_usage
from orchestrator.tracking.stops import STOPS

Json = Mapping[str, Any]
FetchEvidence = Callable[[Sequence[int]], Iterator[Json]]
"""Gives the result of `evidence_of` for each of the trials with those numbers."""
_REVISION_TAG, _TRIAL_TAG = "benchgrid.revision", "benchgrid.trial"
_HAS_SPANS_TAG = "mlflow.trace.spansLocation"
_LONGEST_PREVIEW = 1000
_CHARACTERS_IN_A_REQUEST = 100_000
_DELETIONS_IN_A_REQUEST = 100


class DesiredTrace(NamedTuple):
    """A trial that should have a trace."""

    number: int
    row: Json
    run_id: str
    """Its agent's run."""


def trace_id_of(revision_id: str, row: Json) -> str:
    """The id of a trial's trace. An error that is tried again within its revision gets another."""
    facts = [row[name] for name in ("environment", "agent", "task", "repeat", "status", "attempts")]
    return f"tr-{keys.digest([revision_id, facts])[:32]}"


def _assessments(row: Json, judged_by: str, *, is_sample: bool) -> list[Feedback]:
    """The score, unless the trial is an error; and the verdict as a word, by which traces can be filtered.

    MLflow shows the mean of each assessment. In a sample that mean is not the agent's score, so it has another name.
    """
    source, reason, score = AssessmentSource("CODE", judged_by), shown(row["reason"]) or None, row["score"]
    word = {0: "wrong", 1: "right"}.get(score, "partly right") if row["status"] == "scored" else row["status"]
    verdict = Feedback("verdict", word, source=source, rationale=reason)
    name = "score_in_sample" if is_sample else "score"
    return [verdict] if score is None else [Feedback(name, score, source=source, rationale=reason), verdict]


class Traces:
    """The traces of one revision, whose id is `revision_id`. `tags` go on each of them."""

    def __init__(
        self, uri: str, experiment_id: str, revision_id: str, tags: Mapping[str, str], on_write: Callable[[], None]
    ) -> None:
        self._client = TracingClient(uri)
        self._is_local = bool(sqlite_path(uri))
        self._experiment_id = experiment_id
        self._revision_id = revision_id
        self._tags = tags
        self._on_write = on_write
        self._existing: dict[str, Mapping[str, str]] = {}
        """By trace, its tags."""
        token = None
        while True:
            page = self._client.search_traces(
                locations=[experiment_id],
                filter_string=f"tag.`{_REVISION_TAG}` = '{revision_id}'",
                max_results=500,
                include_spans=False,
                page_token=token,
            )
            self._existing |= {trace.info.trace_id: trace.info.tags for trace in page}
            on_write()
            if not (token := page.token):
                break

    @property
    def numbers(self) -> list[int]:
        """The numbers of the trials that have a trace."""
        return [int(tags[_TRIAL_TAG]) for tags in self._existing.values()]

    def delete_outdated(self, row_of: Callable[[int], Json]) -> None:
        """Deletes the traces of errors that have since been tried again. Any other keeps what users added to it."""
        outdated = [
            trace_id
            for trace_id, tags in self._existing.items()
            if trace_id != trace_id_of(self._revision_id, row_of(int(tags[_TRIAL_TAG])))
        ]
        for start in range(0, len(outdated), _DELETIONS_IN_A_REQUEST):
            trace_ids = outdated[start : start + _DELETIONS_IN_A_REQUEST]
            self._client.delete_traces(self._experiment_id, trace_ids=trace_ids)
        for trace_id in outdated:
            del self._existing[trace_id]

    def write(self, desired: Sequence[DesiredTrace], fetch: FetchEvidence, *, is_sample: bool) -> None:
        """Writes those of the traces that MLflow lacks, or has without their spans."""
        by_id = {trace_id_of(self._revision_id, each.row): each for each in desired}
        lacking = {name: each for name, each in by_id.items() if _HAS_SPANS_TAG not in self._existing.get(name, ())}
        unsent: list[Span] = []
        unstarted: list[TraceInfo] = []
        size = 0
        fetched = fetch([each.number for each in lacking.values()])
        for (trace_id, trace), evidence in zip(lacking.items(), fetched, strict=True):
            spans = TrialSpans(trace_id, trace.row, evidence).spans
            if trace_id not in self._existing:
                unstarted.append(self._info(trace_id, trace, evidence, spans[0], is_sample=is_sample))
            unsent += spans
            if (size := size + len(json.dumps(evidence))) > _CHARACTERS_IN_A_REQUEST:
                self._send(unstarted, unsent)
                unstarted, unsent, size = [], [], 0
            self._on_write()
        self._send(unstarted, unsent)

    def _send(self, new_traces: Sequence[TraceInfo], spans: list[Span]) -> None:
        if self._is_local:
            database.start_traces(self._client.store, new_traces)
        else:
            for info in new_traces:
                self._client.start_trace(info)
                self._on_write()
        self._existing |= {info.trace_id: info.tags for info in new_traces}
        self._client.log_spans(self._experiment_id, spans)

    def _info(self, trace_id: str, trace: DesiredTrace, evidence: Json, root: Span, *, is_sample: bool) -> TraceInfo:
        row = trace.row
        tags = {name: str(row[name]) for name in ("environment", "agent", "task", "repeat", "status")}
        tags |= {f"tag.{name}": value for name, value in row["tags"]}
        tags |= {name: "true" for name, value in row["metrics"] if name in STOPS and value}
        tags |= {**self._tags, _REVISION_TAG: self._revision_id, _TRIAL_TAG: str(trace.number)}
        metadata = {"mlflow.sourceRun": trace.run_id, "mlflow.trace_schema.version": "3"}
        if row["input_tokens"] or row["output_tokens"]:
            metadata["mlflow.trace.tokenUsage"] = json.dumps(token_usage(row))
        if row["cost_usd"] is not None:
            metadata["mlflow.trace.cost"] = json.dumps({"total_cost": row["cost_usd"]})
        return TraceInfo(
            trace_id=trace_id,
            trace_location=TraceLocation.from_experiment_id(self._experiment_id),
            request_time=root.start_time_ns // 10**6,
            execution_duration=(root.end_time_ns - root.start_time_ns) // 10**6,
            state=TraceState.ERROR if row["status"] == "error" else TraceState.OK,
            request_preview=evidence["prompt"][:_LONGEST_PREVIEW],
            response_preview=reply_of(evidence)[:_LONGEST_PREVIEW],
            trace_metadata=metadata,
            tags=mlflow_texts(tags) | {"mlflow.traceName": plain(root.name)[:250]},
            assessments=_assessments(row, evidence["attempts"][-1]["step"], is_sample=is_sample),
        )
