import pytest

import orchestrator
from orchestrator import BadInput
from orchestrator.experiment import load

FILE = """
    environments:
      sums: {kind: questions, path: questions.jsonl}
    agents:
      gpt: {kind: chat, model: openai/m, base_url: "http://127.0.0.1:9/v1", temperature: 0}
    """


@pytest.fixture
def file(lab):
    lab.questions(30, "study/questions.jsonl")
    return lab.write("study/sweep.yaml", FILE)


def test_inputs_are_relative_to_the_file_and_the_store_to_the_working_directory(lab, file):
    experiment = load("study/sweep.yaml")
    assert experiment.name == "sweep"
    assert experiment.environments[0].value.path == lab.folder / "study/questions.jsonl"
    assert experiment.store == lab.folder / "results"


def test_sweeps_multiply_and_name_their_variants(file):
    experiment = load(file, ["agents.gpt.temperature={sweep: [0, 0.7]}", "agents.gpt.max_tokens={sweep: [5, null]}"])
    assert {agent.name: (agent.value.temperature, agent.value.max_tokens) for agent in experiment.agents} == {
        "gpt[temperature=0,max_tokens=5]": (0, 5),
        "gpt[temperature=0,max_tokens=null]": (0, None),
        "gpt[temperature=0.7,max_tokens=5]": (0.7, 5),
        "gpt[temperature=0.7,max_tokens=null]": (0.7, None),
    }


def test_interpolation_sees_the_environment_and_overrides(file, monkeypatch):
    monkeypatch.setenv("MODEL", "big")
    experiment = load(file, ["agents.gpt.model=openai/${oc.env:MODEL}-${repeats}", "repeats=4"])
    assert experiment.agents[0].value.model == "openai/big-4"


def test_an_override_reaches_a_name_with_a_dot(lab, file):
    lab.edit("study/sweep.yaml", "gpt:", "gpt-5.5:")
    assert load(file, ["agents.gpt-5.5.temperature=1"]).agents[0].value.temperature == 1


def test_a_limit_is_a_stable_sample_that_a_larger_one_contains(lab, file):
    def sample(*overrides):
        from orchestrator.grid.trials import Grid

        return {task.id for task in Grid(load(file, overrides)).environments[0].tasks}

    five = sample("environments.sums.limit=5")
    assert len(five) == 5
    assert five < sample("environments.sums.limit=12")
    assert five != sample("environments.sums.limit=5", "environments.sums.seed=1")
    questions = lab.folder / "study/questions.jsonl"
    questions.write_text("\n".join(reversed(questions.read_text().splitlines())))
    assert five == sample("environments.sums.limit=5")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agents.gpt.temprature=1", 'sweep.yaml: agents.gpt.temprature: unknown setting. Did you mean "temperature"?'),
        ("repeat=2", 'sweep.yaml: repeat: unknown setting. Did you mean "repeats"?'),
        ("mlflow.enable=false", 'mlflow.enable: unknown setting. Did you mean "enabled"?'),
        ("agents.gpt.price={input: 1, outptu: 2}", 'agents.gpt.price.outptu: unknown setting. Did you mean "output"?'),
        ("agents.gpt.kind=Chatt", 'agents.gpt.kind: there is no "Chatt". Did you mean "chat"?'),
        ("agents.gpt.kind=./absent.py:Agent", "absent.py does not exist"),
        ("agents.gpt.model=gpt-5", 'agents.gpt.model: write "openai/gpt-5"'),
        ("agents.gpt.environments=[sum]", 'agents.gpt.environments: there is no "sum". Did you mean "sums"?'),
        ("agents.gpt.temperature={sweep: []}", "agents.gpt.temperature: write a sweep as"),
        ("agents.gpt.temperature={sweep: [1, 1]}", '"gpt[temperature=1]" appears twice'),
        ("agents.gpt.model=${oc.env:ABSENT_MODEL}", "agents.gpt.model:"),
        ("agents.gpt.base_url=null", "agents.gpt: no API key. Set OPENAI_API_KEY"),
        ("agents.gpt.api_key_env=ABSENT_KEY", "agents.gpt: no API key. Set ABSENT_KEY"),
        ("agents.gpt={kind: command, run: [python3, slove.py]}", "slove.py does not exist"),
        ("agents.gpt={kind: command, run: [cat], memory_mb: 64}", "`memory_mb` holds only in Docker"),
        ("agents.gpt={kind: command, run: [cat], sandbox: docker}", "needs an `image`"),
        ("agents.gpt={kind: command, run: [cat], workspace: .}", "which an agent must not see"),
        ("agents.gpt.network=true", "`network` does nothing without `tools: [shell]`"),
        ("agents.gtp.temperature=1", 'agents has no "gtp". Did you mean "gpt"?'),
        ("limits.budget_usd=5", "agents.gpt: limits.budget_usd needs a price"),
        ("limits.endpoints.opnai.concurrency=5", 'no agent or judge calls "opnai". Did you mean "openai"?'),
        ("environments.sums.grader=judge", "`grader: judge` needs a model"),
        ("environments.sums.tolerance=0.1", "needs `grader: quantity`"),
        ("environments.sums.path=~nobody-here/q.csv", "does not exist"),
        ("environments.sums.select={id: [t1, zz]}", 'select.id: there is no task "zz"'),
        ("mlflow.uri=./runs", "mlflow.uri: expected a database or a server"),
        (f"name={'試' * 99}", "name: too long"),
        ("agents.gpt={kind: command, run: [no-such-program], sandbox: none}", "no-such-program is not on the PATH"),
        ("environments.sums.path=absent.csv", "environments.sums.path: "),
        ("environments.sums.select={id: [zz]}", "environments.sums: select.id: ['zz'] leaves no task"),
        ("environments.sums.select={level: 1}", "environments.sums: select.level: no task has such a tag"),
        ("repeats=0", "sweep.yaml: repeats: "),
        ("repeats=100000000", "the limit is 10,000,000"),
        ("name=../up", "sweep.yaml: name: names a folder"),
        ("store=gs://bucket", "store: expected a folder, or s3://"),
        ("repeats", "expected key=value"),
    ],
)
def test_bad_input_names_its_place_and_starts_nothing(lab, file, override, message):
    with pytest.raises(BadInput) as refusal:
        orchestrator.run(file, override)
    assert message in str(refusal.value)
    assert [path.name for path in lab.folder.iterdir()] == ["study"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents: [\n", "line 2: not valid YAML"),
        ("agents:\n\tgpt: {}\n", "line 2: not valid YAML"),
        ("repeats: 1\nrepeats: 2\n", "line 2: not valid YAML: found duplicate key repeats"),
        ("- a\n", "not a list"),
        ("", "environments: this setting is required"),
    ],
)
def test_a_malformed_file_is_bad_input(lab, text, message):
    with pytest.raises(BadInput, match=message):
        load(lab.write("bad.yaml", text))
