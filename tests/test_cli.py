import json
import shlex
import subprocess
import sys

import pytest

from doable.cli import main
from doable.examples import EXAMPLES


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        captured = capsys.readouterr()
        return captured.err if status == 2 else captured.out

    return run


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_runs_as_it_says(name, run):
    assert name in run("example")
    command = run(f"example {name} 'a folder'").partition("Try: doable ")[2]
    assert EXAMPLES[name].question in run(command)
    assert json.loads(run(f"{command} --json"))["question"] == EXAMPLES[name].question


def test_nhefs(run):
    run("example nhefs")
    command = 'ask "ATE(qsmk -> wt82_71)" nhefs.dag nhefs.csv'
    text, answer = run(command), json.loads(run(f"{command} --json"))
    assert answer["formula"] in text and "63 rows lack the outcome" in text
    assert 3.2 < answer["value"] < 3.7 and 1.7 < answer["interval"][1] - answer["interval"][0] < 2.3
    assert answer.keys() >= {"status", "bounds", "proof", "witness", "assumptions", "warnings"}


def test_kidney_stones(run):
    run("example kidney")
    answer = json.loads(run('ask "P(Cured=1 | do(Treatment))" kidney.dag kidney.csv --counts count --json'))
    values = {row["states"]["Treatment"]: row["value"] for row in answer["value"]}
    assert values == pytest.approx({"A": 0.832546, "B": 0.778875}, abs=1e-6)


def test_an_edited_example_is_not_overwritten(run, tmp_path):
    (tmp_path / "kidney.csv").write_text("mine")
    assert "exists" in run("example kidney", 2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('ask "P(Lawn=damp)" garden.bif', "no state damp"),
        ('ask "P(Lawn" garden.bif', "^"),
        ('ask "P(Lawn)" gardn.bif', "did you mean garden.bif"),
        ('ask "P(Lawn)" garden.bif --levle 2', "--levle"),
        ('ask "P(Lawn)" .', "cannot read"),
        ("example nhfs", "did you mean nhefs"),
        ("ask 'P(\"\x1b[2J\")' garden.bif", "\\u001b[2J"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(line, message, run):
    run("example garden")
    assert message in run(line, 2)


@pytest.mark.parametrize(
    ("name", "unloaded"), [("napkin", "numpy"), ("bow", "numba"), ("garden", "numba"), ("nhefs", "numba")]
)
def test_small_questions_do_not_load_the_compiler(name, unloaded, run):
    arguments = shlex.split(run(f"example {name}").partition("Try: doable ")[2])
    script = f"import sys, doable.cli; doable.cli.main({arguments}); sys.exit({unloaded!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
