"""Runs SimuVerity's `evaluate`, which takes licence seats.

Only its evidence is kept, so that an edit to a scorer does not repeat it.
"""

import json
import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field

from actors.folders import SkipRule, files_under
from actors.licences import Licensed, Refused, refusal_in
from environments.simuverity.program import Call, Program
from orchestrator import File, Inputs, Outcome, Output

MOST_REFUSALS = 30
_LOGS = ("clean_replay/*.log", "clean_replay/*_receipt.json", "extraction/*.log", "evaluator_inputs/*/*/*.log")


@dataclass
class Evaluator(Program, Licensed):
    """SimuVerity's command line where it needs MATLAB. It counts the licence refusals of each submission."""

    refusals: Counter[str] = field(default_factory=Counter, init=False, compare=False, repr=False)

    def require(self) -> None:
        if not shutil.which(os.environ.get("MATLAB_EXECUTABLE", "matlab")):
            raise OSError("MATLAB is not on the PATH. Add its bin folder, or set MATLAB_EXECUTABLE.")
        super().require()


def evaluate(given: Inputs) -> Output | Outcome:
    evaluator: Evaluator = given.resource
    files, limit = given.outputs["delivered"].files, str(given.settings["simulation_limit"])
    words = "evaluate", given.hidden["id"], "--submission", "given", "--simulation-timeout-seconds", limit
    with evaluator.called(files, *words) as call:
        logs = call.logs(*_LOGS)
        kept = Output(transcript=logs)
        # SimuVerity blames a refused toolbox on the candidate, and an extractor may record one as a failed scenario.
        evidence = "".join(path.read_text(errors="replace") for path in call.folder.glob("extraction/evidence.json"))
        said = logs + _mentions_of_licences(evidence)
        if refusal := refusal_in(said):
            reason = next((line.strip()[:300] for line in said.splitlines() if refusal_in(line)), "no licence")
            # Once MATLAB is up, the words may be the model's own, and must not hold the trial for ever.
            submission = repr([given.hidden["id"], sorted(file.digest for file in files.values())])
            matlab_was_up = (call.folder / "clean_replay/phase.json").exists()
            evaluator.refusals[submission] += 1 if matlab_was_up else 0
            if refusal != "lasting" and evaluator.refusals[submission] < MOST_REFUSALS:
                raise Refused(reason, refusal)
            del evaluator.refusals[submission]
            return Outcome.error(reason, retry=False, output=kept)
        # The manifest is written last. A scorer that crashes afterwards leaves no receipt, but the evidence stands.
        if (bundle := call.folder / "evidence_bundle").joinpath("evidence_manifest.json").is_file():
            paths = files_under(bundle, SkipRule(folders="", files=""))
            made = {name: File.of(path.read_bytes()) for name, path in paths.items()}
            return Output(files=made, transcript=logs)
        if call.timed_out:
            reason = f"the evaluation did not end within evaluation_limit ({evaluator.limit:g} s)"
            return Outcome.error(reason, retry=False, output=kept)
        # SimuVerity blames the candidate for this only if the evidence has the public task id, which some lack.
        if problem := _invalid_for_scoring(evidence):
            return Outcome.failed(problem, stage="G", output=kept)
        return _without_evidence(call, kept)


def _invalid_for_scoring(evidence: str) -> str | None:
    """Why the extractor, having run the model, says that its results cannot be scored. None if it does not say so."""
    try:
        found = json.loads(evidence.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, dict) or found.get("score_inputs_valid") is not False:
        return None
    errors = sorted(set(re.findall(r'"identifier"\s*:\s*"([^"]+)"', evidence)))
    return "; ".join(["the extractor found the model's results invalid", *errors])


def _mentions_of_licences(evidence: str) -> str:
    """The strings in the evidence that report a licence error.

    Evidence is mostly numbers on one line, whose other errors must not be read as FlexNet's.
    """
    return "\n".join(text.replace("\\n", "\n") for text in evidence.split('"') if refusal_in(text))


def _without_evidence(call: Call, kept: Output) -> Outcome:
    """The outcome of an evaluation that left no evidence, with `kept` as its output.

    It is a failure at one of the gates if the call's result file rightly blames the model, and otherwise an error.
    """
    if not call.receipt:
        return Outcome.error(f"their evaluate ended with {call.complaint}", output=kept)
    status = call.receipt.get("status")
    reason = f"{status}: {'; '.join(map(str, call.receipt.get('failure_reasons', [])))}"
    if call.receipt.get("failure_attribution") != "candidate":
        return Outcome.error(reason, output=kept)
    if not call.receipt.get("candidate_file"):
        return Outcome.failed(reason, stage="delivered", output=kept)
    if "clean_replay_status" not in call.receipt:
        return Outcome.failed(reason, stage="G", output=kept)
    for path in call.folder.glob("clean_replay/clean_replay_receipt.json"):
        replay = json.loads(path.read_bytes())
        reason += f" ({replay.get('error_message', '')})"
        # SimuVerity blames the candidate even for an error before its model is loaded.
        if replay.get("failed_phase") == "startup":
            return Outcome.error(reason, output=kept)
    return Outcome.failed(reason, stage="executable", output=kept)
