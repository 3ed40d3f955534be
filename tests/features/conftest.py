import pytest

import pdesym


@pytest.fixture
def parse(tmp_path):
    """Reads a spec whose lines are parted by semicolons, and checks that it prints back as itself."""

    def read(text):
        problem = pdesym.parse(text.replace(";", "\n"), folder=tmp_path)
        assert pdesym.parse(pdesym.to_spec(problem), folder=tmp_path) == problem
        assert pdesym.to_latex(problem)
        return problem

    return read


@pytest.fixture
def solved(parse, tmp_path):
    """A solution that has converged, as it opens after being stored."""

    def run(text, **settings):
        solution = pdesym.solve(parse(text), **settings)
        assert solution.summary.status == "converged", solution.summary
        solution.save(tmp_path / "solved.run", overwrite=True, pictures=False)
        return pdesym.load_run(tmp_path / "solved.run")

    return run


@pytest.fixture
def refusal(tmp_path):
    """The line, and the message with its fix, of the first error that `check` or else `solve` gives."""

    def run(text, solves=False):
        with pytest.raises(pdesym.SpecError) as caught:
            (pdesym.solve if solves else pdesym.check)(pdesym.parse(text.replace(";", "\n"), folder=tmp_path))
        first = caught.value.diagnostics[0]
        assert first.fix
        return first.position.line, f"{first.message}: {first.fix}"

    return run
