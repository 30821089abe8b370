"""A stand-in for SimuVerity's command line, with its flags, folders, receipts and exit statuses.

A model is a word that says what becomes of it, and an agent's `--model` says what the agent does.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

BUSY = "License checkout failed.\nLicense Manager Error -4"
LASTING = "License checkout failed.\nLicense Manager Error -5"
# The released scorers import these two, and run in an isolated interpreter.
SCORER = """
import json, runpy, sys
import h5py, numpy
print(json.dumps(runpy.run_path(sys.argv[1])["score"](json.load(open(sys.argv[2])))))
"""


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))


def stop(message):
    print(f"simuverity: {message}", file=sys.stderr)
    sys.exit(2)


def failure(status, blame, reason, **more):
    return {"status": status, "failure_attribution": blame, "failure_reasons": [reason], "candidate_file": "m", **more}


def scored(task, bundle, run):
    if (bundle / "official_scenarios.json").read_text() != (task / "official_scenarios.json").read_text():
        stop("Official scenario contract differs from the evidence")
    command = [sys.executable, "-I", "-c", SCORER, task / "vendor/rules.py", bundle / "evidence.json"]
    if (ran := subprocess.run(command, capture_output=True, text=True)).returncode:
        write(run / "offline_scoring/stderr.log", ran.stderr)
        stop("Offline scorer failed with exit code 1")
    result = json.loads(ran.stdout)
    defaults = {"status": "SCORED", "G": True, "protocol_zero": False, "failure_reasons": []}
    return {"status": "SCORED", "score": defaults | result}


def evaluate(args, task, model, run):
    word = (args.submission / model).read_text()
    once = args.repo / ".simuverity" / word
    first = not once.exists()
    once.touch()
    if word == "busy-at-start" and first:
        write(run / "clean_replay/stderr.log", BUSY)
        return failure("EVALUATION_INFRA_ERROR", "evaluation_infrastructure", "CLEAN_REPLAY_RECEIPT_MISSING:exit=1")
    write(run / "clean_replay/phase.json", {"phase": "load"})
    time.sleep(600 * (word == "hangs"))
    errors = {"broken": "Algebraic loop", "fails-to-start": "No memory", "unlicensed": LASTING}
    if message := (errors | {"busy-toolbox": first and BUSY}).get(word):
        phase = "startup" if word == "fails-to-start" else "update"
        write(run / "clean_replay/clean_replay_receipt.json", {"failed_phase": phase, "error_message": message})
        status = "CANDIDATE_CLOSURE_FAILED"
        return failure(status, "candidate", "CANDIDATE_CLEAN_REPLAY_FAILED:S:x", clean_replay_status=status)
    if word == "crashes-extractor":
        return failure("EVALUATION_INFRA_ERROR", "evaluation_infrastructure", "EXTRACTOR_EXIT_NONZERO:1")
    if word.startswith("invalid"):
        # An extractor writes its own name for the task, and the candidate is blamed only if that is the public one.
        name = args.task if word == "invalid-public-id" else f"F90-{args.task}"
        error = {"identifier": "F90:MissingRole", "message": LASTING if word == "invalid-unlicensed" else "No plant"}
        write(run / "extraction/evidence.json", {"task_id": name, "score_inputs_valid": False, "errors": {"G": error}})
        if name == args.task:
            return failure("CANDIDATE_INVALID", "candidate", "EXTRACTOR_SCORE_INPUTS_INVALID")
        return failure("EVALUATION_INFRA_ERROR", "evaluation_infrastructure", "EXTRACTOR_EXIT_NONZERO:1")
    refused = word == "busy-scenario" and first
    evidence = {"valid": word != "unqualified" and not refused, "errors": [BUSY] * refused}
    write(run / "extraction/evidence.json", evidence)
    write((bundle := run / "evidence_bundle") / "evidence.json", evidence)
    shutil.copy(task / "official_scenarios.json", bundle)
    write(bundle / "evidence_manifest.json", {"scoring_run_id": run.name})
    return scored(task, bundle, run)


def generate(args, task, model, run):
    (run / "w").mkdir()
    does = args.model
    used = {"input_tokens": 100, "output_tokens": 10}
    said = BUSY if does == "refused" else "Done"
    events = 2 * [
        {"type": "assistant", "message": {"id": "m", "usage": used, "content": [{"type": "text", "text": said}]}}
    ]
    if args.agent == "codex":
        events = [{"type": "turn.completed", "usage": used | {"cached_input_tokens": 0}}]
    elif does != "slow":
        usage = {"inputTokens": 200, "outputTokens": 20, "cacheReadInputTokens": 0, "cacheCreationInputTokens": 0}
        ending = {"type": "result", "subtype": "success", "is_error": False, "result": "Done", "total_cost_usd": 0.5}
        events.append(ending | {"modelUsage": {does: usage}})
    write(run / "agent_trace.jsonl", "".join(json.dumps(event) + "\n" for event in events))
    if does in ("idle", "refused"):
        return failure("CANDIDATE_INVALID", "candidate", "Required candidate model is missing", candidate_file="")
    write(run / "w" / model, "good")
    time.sleep(600 * (does == "slow"))
    if does == "outage":
        return failure("GENERATION_INFRA_ERROR", "generation_infrastructure", "AGENT_TURN_FAILED", candidate_file="")
    # On Anthropic's own API, Claude Code finds MCP tools through ToolSearch unless it is told not to.
    searches = os.environ.get("ENABLE_TOOL_SEARCH") != "false" and "ANTHROPIC_BASE_URL" not in os.environ
    if tools := ["ToolSearch"] * (args.agent == "claude-code" and searches) + ["TodoWrite"] * (does == "forbidden"):
        reason = f"FORBIDDEN_TOOL_CALLS:{','.join(tools)}"
        return failure("PROTOCOL_INVALID", "candidate", reason, candidate_file="", forbidden_tool_calls=tools)
    shutil.copytree(run / "w", run / "candidate_closure/submission")
    write(run / "candidate_closure/candidate_closure_receipt.json", {})
    if does == "replay-refused":
        write(run / "clean_replay/clean_replay_receipt.json", {"error_message": BUSY})
        return failure("CANDIDATE_INVALID", "candidate", "CLEAN_REPLAY_FAILED:load")
    return {"status": "GENERATION_COMPLETED", "failure_attribution": "", "failure_reasons": []}


def rescore(args, task, model, run):
    return scored(task, args.evidence_bundle.parent, run)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--repo", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    flags = {
        "generate": "agent! model! mcp-config! agent-home generation-run-id simulation-timeout-seconds output",
        "evaluate": "submission! generation-run-id scoring-run-id simulation-timeout-seconds output",
        "rescore": "evidence-bundle! scoring-run-id output",
    }
    types = {"submission": Path, "evidence-bundle": Path, "output": Path, "simulation-timeout-seconds": int}
    for name, listed in flags.items():
        (command := commands.add_parser(name)).add_argument("task")
        for flag in listed.split():
            command.add_argument(f"--{flag.rstrip('!')}", required="!" in flag, type=types.get(flag.rstrip("!"), str))
    args = parser.parse_args()
    generating = args.command == "generate"
    identity = args.generation_run_id if generating else args.scoring_run_id
    reserved = args.repo / ".simuverity/identities" / ("generation" if generating else "scoring") / identity
    if reserved.exists() or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", identity):
        stop("the run id is used or malformed")
    write(reserved, args.command)
    task, run = args.repo / "tasks" / args.task, args.output / identity
    run.mkdir(parents=True)
    model = json.loads((task / "task.json").read_text())["required_model_file"]
    receipt = globals()[args.command](args, task, model, run)
    write(run / ("generation_receipt.json" if generating else "evaluation_result.json"), receipt)
    print(json.dumps(receipt, indent=2))


if __name__ == "__main__":
    main()
