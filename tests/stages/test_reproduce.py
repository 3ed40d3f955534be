import pytest

from pdesym.cli import main
from pdesym.models.perceptron import Architecture
from pdesym.reproduction.protocols import trials


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", *map(str, arguments)])
    return stop.value.code, capsys.readouterr()


def test_networks_have_the_papers_parameter_counts():
    shape = Architecture("tanh", (tuple(trials("ddr", "heat1d", "ddr")[0].settings["hidden"]),))
    assert [shape.parameters(0, dimension, 1) for dimension in (2, 3, 4)] == [1981, 2011, 2041]


def test_a_finished_trial_is_not_run_again(tmp_path, capsys, monkeypatch):
    arguments = "ddr", "heat1d", "--method", "ddr", "--steps", 3, "--out", tmp_path
    code, first = run(capsys, *arguments)
    assert code == 0
    assert "6.20e-03" in first.out
    assert (tmp_path / "heat1d-ddr-3.run" / "training.png").stat().st_size > 1000
    monkeypatch.setattr("pdesym.reproduction.runner.solve", None)
    assert run(capsys, *arguments)[1].out == first.out


def test_an_unknown_method_lists_the_known_ones(capsys):
    code, printed = run(capsys, "ddc", "--method", "ddr")
    assert code == 2
    assert "xpinn" in printed.err
