import json
from pathlib import Path

import pytest

import pdesym
from pdesym.resources import shipped

DECAY = "time t in [0, 1]\nfield u\nlet k = 1\nu' = -k*u\nu(0) = 1\nexact u = exp(-t)\n"


@pytest.fixture
def decay(cli):
    Path("decay.pde").write_text(DECAY)
    return Path("decay.pde")


def test_what_check_prints_is_the_same_problem(cli, decay):
    assert pdesym.parse(cli("check", decay).out) == pdesym.load(decay)


def test_warnings_stay_out_of_the_json(cli, decay):
    decay.write_text(DECAY + "let spare = 2\n")
    outcome = cli("check", decay, "--json")
    assert (outcome.status, json.loads(outcome.out)["order"]) == (0, 1)
    assert outcome.err.startswith("decay.pde:7:5: warning")


@pytest.mark.parametrize("line", ["option tolerance = 1", "option tol = -1", "stage nothing", "u(0) = ("])
def test_check_refuses_at_the_line(cli, decay, line):
    decay.write_text(DECAY + line)
    outcome = cli("check", decay, "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("decay.pde:7:")


def test_the_status_of_verify_follows_the_verdict(cli, decay):
    assert cli("verify", decay).status == 0
    outcome = cli("verify", decay, "--set", "k=2", "--json")
    assert outcome.status == 1
    assert [check["line"] for check in json.loads(outcome.out)["checks"] if check["verdict"] == "refuted"] == [4]


def test_manufacture(cli):
    spec = shipped("specs") / "manufactured.pde"
    assert cli("manufacture", spec, "--to", "C").out.strip() == pdesym.manufacture(pdesym.load(spec), "c").strip()
    assert cli("manufacture", spec, "--to", "cobol").status == 2


def test_examples_lists_every_spec(cli):
    names = [line.split()[0] for line in cli("examples").out.splitlines()]
    assert names == sorted(path.stem for path in shipped("specs").glob("*.pde"))
    assert "did you mean diffusion?" in cli("examples", "difusion").err


def test_an_example_comes_with_its_data_and_spares_an_edited_copy(cli):
    assert cli("examples", "measured_inlet", "work").status == 0
    assert cli("check", "work/measured_inlet.pde").status == 0
    Path("work/measured_inlet.csv").write_text("mine")
    assert cli("examples", "measured_inlet", "work").status == 2
    assert Path("work/measured_inlet.csv").read_text() == "mine"
