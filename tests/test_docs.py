"""The manual's links and paths lead somewhere, and its examples do what it says."""

import re
import shlex
from pathlib import Path

import pytest

import orchestrator
from actors.folders import files_under
from tests.support.lab import BENCHGRID

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "cluster/README.md", *MANUAL]
SOURCE_FOLDERS = ("actors", "benchmarks", "cluster", "environments", "experiments", "orchestrator", "tests")
FENCE = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    """The file and the anchor of each relative link. Either may be left out of the link."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def python_example(page, containing):
    (code,) = [code for _, code in FENCE.findall((ROOT / page).read_text()) if containing in code]
    return code


def follow(lab, page):
    """Does what a reader would, block by block, and gives the commands that it typed.

    A `console` block is a session. Any other starts with a comment that names its file, which a `diff` block edits.
    """
    typed = []
    for language, block in FENCE.findall(page):
        if language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
                require_output(lab, command, shown)
                typed.append(command)
            continue
        comment, *lines = block.splitlines(keepends=True)
        name = comment.removeprefix("#").strip()
        if language == "diff":
            before = "".join(line[1:] or "\n" for line in lines if not line.startswith("+"))
            after = "".join(line[1:] or "\n" for line in lines if not line.startswith("-"))
            lab.edit(name, before, after)
        else:
            lab.write(name, block)
    return typed


def require_output(lab, command, shown):
    """A page may leave out lines of the output, but shows the rest in their order."""
    program, *words = shlex.split(command)
    printed = lab.command(*words, program=BENCHGRID if program == "benchgrid" else program).stdout
    rest = printed
    for line in shown.splitlines():
        _, found, rest = rest.partition(line)
        assert found, f"`{command}` did not print {line!r} where the page shows it:\n{printed}"


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)} links to {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_the_index_lists_every_page(index):
    listed = {target for target, _ in links(ROOT / index)}
    assert [page for page in MANUAL if page.resolve() not in listed and page.name != "README.md"] == []


def test_every_page_that_the_source_names_exists():
    missing = [
        f"{folder}/{name} names {page.decode()}"
        for folder in SOURCE_FOLDERS
        for name, path in files_under(ROOT / folder).items()
        # The segments of a sample store keep whatever an earlier version said.
        if path.suffix != ".arrows"
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())
        if not (ROOT / page.decode()).is_file()
    ]
    assert missing == []


def test_every_source_path_that_the_manual_names_exists():
    source_path = re.compile(rf"(?<![\w/.-])(?:{'|'.join(SOURCE_FOLDERS)})/[\w/.-]*[\w/]")
    missing = [
        f"{page.relative_to(ROOT)} names {path}"
        for page in PAGES
        for path in source_path.findall(page.read_text())
        if "NAME" not in path and not (ROOT / path).exists()
    ]
    assert missing == []


def test_the_plug_in_examples_run(lab, warm_ray):
    lab.write("agent.py", python_example("docs/guides/plugins.md", "class LastWord"))
    lab.write("benchmark.py", python_example("docs/guides/plugins.md", "class Lengths"))
    lab.experiment({"last": {"kind": "./agent.py:LastWord"}}, {"lengths": {"kind": "./benchmark.py:Lengths"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1, 1]


def test_the_example_of_objects_runs(lab, warm_ray):
    code = python_example("docs/guides/plugins.md", "def last_word").replace(
        '"name"', '"mlflow": {"enabled": False}, "name"'
    )
    exec(code, variables := {"__name__": "__main__"})  # noqa: S102
    assert variables["trials"]["score"].to_pylist() == [1]


def test_the_example_of_calling_models_runs(lab, models, warm_ray):
    models.answer = lambda call: "0"
    lab.questions(1)
    lab.write("agent.py", python_example("docs/guides/plugins.md", "class Doubter"))
    model = {"model": "openai/m", "base_url": f"{models.url}/v1"}
    lab.experiment({"doubter": {"kind": "./agent.py:Doubter", "model": model}})
    assert (orchestrator.run("exp.yaml")["score"].to_pylist(), len(models.calls)) == ([1], 2)


@pytest.mark.needs("bwrap")
def test_the_example_of_untrusted_code_runs(lab, warm_ray):
    lab.write("benchmark.py", python_example("docs/guides/plugins.md", "class Doubling"))
    agents = {"oracle": {"kind": "oracle"}, "nothing": {"kind": "nothing"}}
    lab.experiment(agents, {"doubling": {"kind": "./benchmark.py:Doubling"}})
    scores = {row["agent"]: row["score"] for row in orchestrator.run("exp.yaml").to_pylist()}
    assert scores == {"oracle": 1, "nothing": 0}


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(lab):
    typed = follow(lab, (ROOT / "docs/getting-started/tutorial.md").read_text())
    commands = "init plan run show plan run plan rescore diff compare report"
    assert [command.split()[1] for command in typed] == commands.split()
    assert "guesser" in (lab.folder / "reports/tutorial.html").read_text()


@pytest.mark.slow
def test_the_walk_through_of_a_verifier_fix_prints_what_it_shows(lab):
    page = (ROOT / "docs/guides/rescoring.md").read_text()
    assert len(follow(lab, page.replace("\nagents:", "\nmlflow: {enabled: false}\nagents:"))) == 8
