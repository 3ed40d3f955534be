import pandas as pd
import pytest

from pdesym.cli import main
from pdesym.models.perceptron import Architecture
from pdesym.reproduction.protocols import trials
from pdesym.reproduction.tables import _text


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", *map(str, arguments)])
    return stop.value.code, capsys.readouterr()


def test_networks_have_the_papers_parameter_counts():
    shape = Architecture("tanh", (tuple(trials("ddr", "heat1d", "ddr")[0].settings["hidden"]),))
    assert [shape.parameters(0, dimension, 1) for dimension in (2, 3, 4)] == [1981, 2011, 2041]
    shape = Architecture("tanh", shape.hidden, extra=1)
    assert [shape.parameters(0, dimension, 1) for dimension in (2, 3, 4)] == [2012, 2042, 2072]


def test_a_finished_trial_is_not_run_again(tmp_path, capsys, monkeypatch):
    arguments = "ddr", "heat1d", "--method", "ddr", "--steps", 3, "--out", tmp_path
    code, first = run(capsys, *arguments, "--seeds", 3)
    assert code == 0
    errors = sorted(pd.read_csv(tmp_path / "ddr-3steps.csv")["error"])
    cells = [cell.strip() for cell in first.out.splitlines()[2].split("|")[1:-1]]
    assert len(set(errors)) == 3
    assert cells[:3] + cells[5::2] + cells[8:9] == ["heat1d", "ddr", "3", "6.20e-3", "6.00e-6", "1,981", "1,981"]
    assert [*map(float, [*cells[3].split(" to "), cells[4]])] == pytest.approx([*errors[::2], errors[1]], rel=5e-3)
    # The mean square of (1 - x) sin(2 pi t) is 1/6.
    assert float(cells[6]) == pytest.approx(errors[1] ** 2 / 6, rel=2e-2)
    for kind in ("training", "errors", "slices"):
        assert (tmp_path / f"heat1d-{kind}-3steps.png").stat().st_size > 1000
    monkeypatch.setattr("pdesym.reproduction.runner.solve", None)
    monkeypatch.setattr("pdesym.reproduction.report.figures", lambda runs: ())
    assert run(capsys, *arguments, "--seeds", 2)[1].out == first.out


def test_errors_are_written_alike_on_both_sides_of_one():
    assert [_text("error", value) for value in (1.04, 0.177, 2e-10)] == ["1.04e0", "1.77e-1", "2.00e-10"]


@pytest.mark.parametrize("paper", ["ddr", "ddc"])
def test_every_published_figure_has_a_trial(paper):
    every = trials(paper)
    given = {(trial.problem, method) for trial in every for method in trial.results}
    published = {(t.problem, method) for t in every for figures in t.published.values() for method in figures}
    assert published < given
    assert len(published) == 24


@pytest.mark.slow
@pytest.mark.parametrize(("paper", "problem"), [("ddr", "wave3d"), ("ddc", "kdv_soliton")])
def test_every_method_of_a_paper_runs(tmp_path, capsys, paper, problem):
    code, printed = run(capsys, paper, problem, "--steps", 20, "--out", tmp_path)
    assert code == 0
    assert len(printed.out.splitlines()) == 2 + sum(len(trial.results) for trial in trials(paper, problem))


def test_an_unknown_method_lists_the_known_ones(capsys):
    code, printed = run(capsys, "ddc", "--method", "ddr")
    assert code == 2
    assert "xpinn" in printed.err
