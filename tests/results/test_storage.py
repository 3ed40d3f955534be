import errno
import json
import multiprocessing
import os
import random
import shutil
import time
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import numpy as np
import pytest

import pdesym
from pdesym import PdesymError, load_run
from pdesym.problem.record import StageCall
from pdesym.results import folder, storage

LINE = "space x in [0, 1]\nfield u\nu'' = 0\nu(0) = 0\nu(1) = {}\n"
needs_fork = pytest.mark.skipif(os.name != "posix", reason="needs fork")


@pytest.fixture(scope="module")
def lines(interpolated):
    """Two runs that share no part, so that a mixture of them would show."""
    made = [interpolated(LINE.format(slope), lambda x, slope=slope: [slope * x], 2) for slope in (1, 2)]
    return [replace(solution, history=[{"step": slope}] * 5000) for slope, solution in enumerate(made, 1)]


@pytest.fixture
def run(lines, tmp_path):
    lines[0].save(tmp_path / "line.run", pictures=False)
    return tmp_path / "line.run"


def slope_of(path):
    solution = load_run(path)
    slope = solution.history[0]["step"]
    assert solution.problem.source.text == LINE.format(slope)
    assert solution(x=1)["u"] == pytest.approx(slope)
    return slope


def test_everything_comes_back(cooling_rod, tmp_path):
    saved = replace(
        cooling_rod,
        settings=replace(cooling_rod.settings, tol=1e-7, hidden=(8, 8)),
        stages=(StageCall("decompose", (("x", (0.25, 0.5)), ("preset", "xpinn"))),),
        references=cooling_rod.models,
    )
    saved.save(tmp_path / "run", pictures=False)
    loaded = load_run(tmp_path / "run")
    for name in ("problem", "settings", "stages", "summary", "history"):
        assert getattr(loaded, name) == getattr(saved, name)
    x = np.linspace(0, 1, 9)
    assert loaded(x=x, t=1)["u"].tolist() == saved(x=x, t=1)["u"].tolist()
    assert loaded.references[0].theta.equal(saved.models[0].theta)


def test_a_run_moves_with_its_data_and_constants(interpolated, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "g.csv").write_text("t,g\n0,0\n1,2\n")
    (tmp_path / "in/a.pde").write_text('time t in [0, 1]\nfield u\nlet k = 1\nlet g(t) = table("../g.csv")\nu = k*g(t)')
    interpolated(pdesym.load(tmp_path / "in/a.pde", {"k": 3}), lambda t: [6 * t]).save(tmp_path / "a", pictures=False)
    (tmp_path / "g.csv").unlink()
    shutil.rmtree(tmp_path / "in")
    assert load_run((tmp_path / "a").rename(tmp_path / "b")).evaluate("k*g(t)", t=0.5) == pytest.approx(3)


def test_a_problem_changed_in_python_is_stored_as_changed(lines, tmp_path):
    changed = replace(lines[0].problem, equations=lines[1].problem.equations)
    replace(lines[1], problem=changed).save(tmp_path, pictures=False)
    assert load_run(tmp_path).problem == lines[1].problem


def test_an_earlier_run_is_replaced_only_when_asked(lines, run):
    (run / "notes.txt").write_text("mine")
    (run / folder.FIGURE).write_text("of the earlier run")
    with pytest.raises(PdesymError, match="earlier run"):
        lines[1].save(run)
    assert slope_of(run) == 1
    lines[1].save(run, overwrite=True, pictures=False)
    assert slope_of(run) == 2
    assert (run / "notes.txt").read_text() == "mine"
    assert not (run / folder.FIGURE).exists()
    assert len(list(run.glob("weights*"))) == 1


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_what_is_not_a_run_is_never_written_over(lines, tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(PdesymError, match="is not a run"):
            lines[0].save(target, overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"format": 1}')]


def test_two_solves_never_share_a_folder(lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with folder.claim_fresh("a") as first, folder.claim_fresh("a") as second:
        assert (first.name, second.name) == ("a.run", "a-2.run")
        with pytest.raises(PdesymError, match="another solve"):
            lines[0].save(first, overwrite=True)
    assert not list(tmp_path.iterdir())


def test_a_failed_figure_does_not_lose_the_run(lines, tmp_path, monkeypatch):
    monkeypatch.setattr("pdesym.results.page.write_page", lambda *arguments: 1 / 0)
    with pytest.warns(UserWarning) as caught:
        replace(lines[0], history=[{"step": 1, "seconds": 1.0, "activity": ""}]).save(tmp_path)
    assert "figure and report could not be made" in str(caught[0].message)
    assert slope_of(tmp_path) == 1


def write_for_ever(solutions, path, started):
    with folder.claim(path, overwrite=True):
        started.set()
        for solution in cycle(solutions):
            storage.write(solution, path)


@needs_fork
def test_twenty_kills_while_writing_lose_no_run(lines, run):
    context, moments, seen = multiprocessing.get_context("fork"), random.Random(0), set()
    for _ in range(20):
        started = context.Event()
        writer = context.Process(target=write_for_ever, args=(lines[::-1], run, started))
        writer.start()
        assert started.wait(30)
        time.sleep(moments.uniform(0, 0.05))
        seen.add(slope_of(run))
        writer.kill()
        writer.join()
        assert writer.exitcode == -9
        seen.add(slope_of(run))
    assert 2 in seen


@pytest.mark.parametrize("is_first", [False, True])
def test_a_disk_that_fills_at_any_write_changes_nothing(lines, run, monkeypatch, is_first):
    path, before, write = run.with_name("new") if is_first else run, set(run.parent.rglob("*")), Path.write_bytes
    for room in range(5 if is_first else 4):
        writes = count()

        def write_until_full(file, content, room=room, writes=writes):
            if next(writes) < room:
                return write(file, content)
            write(file, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(PdesymError, match="No space left"):
            patch.setattr(Path, "write_bytes", write_until_full)
            lines[1].save(path, overwrite=True, pictures=False)
        assert set(run.parent.rglob("*")) == before
        assert slope_of(run) == 1


@needs_fork
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(lines, run, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.chdir(run.parent)
    lines[1].save(run, overwrite=True, pictures=False)
    with folder.claim_fresh("line") as first, folder.claim_fresh("line") as second:
        assert (slope_of(run), first.name, second.name) == (2, "line-2.run", "line-3.run")


def test_files_that_a_reader_holds(lines, run, monkeypatch):
    """As on Windows, where they can be neither replaced nor deleted."""
    rename, blocked = Path.replace, [True] * (len(folder.PAUSES) + 3)

    def replace_unless_held(source, target):
        if Path(target).name == folder.INDEX and blocked and blocked.pop():
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(source, target)

    def never_unlink(*_, **__):
        raise PermissionError(errno.EACCES, "Access is denied")

    (run / folder.FIGURE).write_bytes(b"earlier")
    monkeypatch.setattr(Path, "replace", replace_unless_held)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with pytest.raises(PdesymError, match="Access is denied"):
        lines[1].save(run, overwrite=True, pictures=False)
    assert (slope_of(run), (run / folder.FIGURE).read_bytes()) == (1, b"earlier")
    monkeypatch.setattr(Path, "unlink", never_unlink)
    lines[1].save(run, overwrite=True, pictures=False)
    assert (slope_of(run), (run / folder.FIGURE).exists()) == (2, False)


def test_a_first_write_that_was_cut_short_does_not_block_the_folder(lines, run):
    (run / folder.INDEX).rename(run / ".pdesym-partial-run.json")
    lines[1].save(run, pictures=False)
    assert slope_of(run) == 2


@pytest.mark.parametrize("part", ["run", "spec", "weights", "models", "history"])
@pytest.mark.parametrize("harm", ["cut", "emptied", "deleted"])
def test_damage_is_named(run, part, harm):
    (file,) = run.glob(f"{part}*")
    file.unlink() if harm == "deleted" else file.write_bytes(file.read_bytes()[: 30 * (harm == "cut")])
    with pytest.raises(PdesymError, match=f"(damaged|not a stored run).*{file.name}"):
        load_run(run)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"format": 99, "parts": None}, "format 99, from a later pdesym"),
        ({"summary": []}, "damaged"),
        ({"parts": {"spec.pde": "../elsewhere.pde"}}, "damaged"),
    ],
)
def test_a_wrong_index_is_refused(run, entries, message):
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | entries))
    with pytest.raises(PdesymError, match=message):
        load_run(run)
