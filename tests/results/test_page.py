import base64
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from pdesym import parse
from pdesym.language import to_latex
from pdesym.problem.record import StageCall
from pdesym.results import page

LINE = "space x in [0, 1]\nfield u\nu'' = 0\nu(0) = 0\nu(1) = 1\n"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


@pytest.fixture
def report(interpolated, tmp_path, monkeypatch):
    def make(problem, stages=(), **summary):
        solution = interpolated(problem, lambda x: [x], 1)
        solution = replace(solution, stages=stages, summary=replace(solution.summary, **summary))
        page.write_page(solution, tmp_path / "report.html", tmp_path / "figure.png")
        return Page(tmp_path / "report.html")

    monkeypatch.setattr(page, "VERIFICATION_SECONDS", 30)
    monkeypatch.setattr(page, "PROOF_SECONDS", 10)
    return make


def test_the_page_holds_everything_and_links_to_nothing(report, tmp_path):
    problem = parse(LINE + "exact u = x")
    numbers = {"unknowns": {"nu": 0.0125}, "standard_errors": {"nu": 3e-4}, "outputs": {"heat": 7.25}}
    found = report(problem, (StageCall("corrector", (("dt", 0.5),)),), **numbers)
    for words in ("converged", "1.0e-09", "verdict: proved", "0.0125", "0.0003", "7.25", "dt = 0.5", "max_time"):
        assert words in found.text
    assert [image["aria-label"] for image in found.all("svg")] == to_latex(problem)
    figure, _ = found.all("img")
    assert base64.b64decode(figure["src"].partition(",")[2]) == (tmp_path / "figure.png").read_bytes()
    assert all("href" not in given and given.get("src", "data:").startswith("data:") for _, given in found.tags)


def test_a_users_text_stays_text(report):
    markup = '</pre><script>alert("é")</script> &amp; $\\frac$'
    found = report(parse(f"{LINE}# {markup}", name="<b>a.pde"), notes=[markup])
    assert found.text.count(markup) == 2 and "<b>a.pde" in found.text
    assert not {"script", "b"} & {tag for tag, _ in found.tags}


def test_a_failure_is_shown_as_one(report):
    found = report(LINE + "exact u = x^2", status="not_converged", estimated_error=None, exact_refuted=True)
    assert "not converged" in found.text and "verdict: refuted" in found.text and "residual: 2" in found.text
    assert not any(given.get("class") == "good" for _, given in found.tags)


def test_a_verification_that_runs_out_of_time_gives_no_verdict(report, monkeypatch):
    monkeypatch.setattr(page, "VERIFICATION_SECONDS", 0)
    found = report(LINE + "exact u = x")
    assert "ran out" in found.text and "verdict" not in found.text


def test_a_long_formula_is_left_to_the_spec(report):
    source = " + ".join(f"sin({n}*x)" for n in range(1, 60))
    found = report(LINE.replace("u'' = 0", f"u'' = {source}"))
    assert len(found.all("svg")) == 3 and "1 of 4 formulas" in found.text and source in found.text
