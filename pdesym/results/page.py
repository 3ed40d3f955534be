"""The report of a solve: one HTML file that needs nothing else. It is built as a tree, so all text is escaped."""

import base64
import io
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path, PurePath
from xml.etree.ElementTree import Element, tostring

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath

from pdesym.analysis import verify
from pdesym.analysis.proof import within
from pdesym.language import to_latex
from pdesym.problem.record import Problem
from pdesym.results.convergence import draw_history
from pdesym.results.figures import DPI, draw_figure
from pdesym.results.overview import overview
from pdesym.results.run import Run

PROOF_SECONDS, VERIFICATION_SECONDS = 0.2, 0.5
LONGEST_FORMULA, ALL_FORMULAS = 800, 2000
"""In characters of LaTeX. They bound the time that typesetting takes."""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 72em; margin: 2em auto;
       padding: 0 1em }
h1, td, li { overflow-wrap: anywhere }
h2 { font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid #ddd }
img { display: block; max-width: 100% }
.formulas { overflow-x: auto }
.formulas svg { display: block; margin: 0.6em 0 0.6em 1.5em }
pre { background: #f5f5f5; padding: 0.8em; white-space: pre-wrap }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: 0.15em 1.5em 0.15em 0 }
th { font-weight: normal; color: #555 }
.good { color: #17692f; font-weight: bold }
.bad { color: #b3261e; font-weight: bold }
"""


def write_page(solution: Run, path: str | Path, figure_path: str | Path | None = None) -> None:
    """With `figure_path`, the page's figure is also stored there as a PNG file, without being drawn again."""
    problem, picture = solution.problem, _png(draw_figure(solution))
    if figure_path:
        Path(figure_path).write_bytes(picture)
    history = draw_history(solution.history, solution.settings.tol)
    sections = {
        "Problem": [*_statement(problem)],
        "Verification of the exact solution": [*_verification(problem)],
        "Run": [_image(picture, "The solution and its error")],
        "Convergence": [_image(_png(history), "The error estimate and the loss")] if history else [],
        "Settings": [_table(_settings(solution))],
    }
    name = PurePath(problem.source.name).name
    head = [
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}),
        _tag("title", name),
        _tag("style", STYLE),
    ]
    body = [_tag("h1", name), *_outcome(solution)]
    body += [_tag("section", [_tag("h2", title), *parts]) for title, parts in sections.items() if parts]
    page = _tag("html", [_tag("head", head), _tag("body", body)], lang="en")
    Path(path).write_bytes(b"<!doctype html>\n" + tostring(page, encoding="utf-8", method="html"))


def _tag(tag: str, content: str | Iterable[Element] = "", /, **attributes: str) -> Element:
    element = Element(tag, {name.rstrip("_"): value for name, value in attributes.items()})
    if isinstance(content, str):
        element.text = content
    else:
        element.extend(content)
    return element


def _png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=DPI)
    return buffer.getvalue()


def _image(png: bytes, description: str) -> Element:
    return _tag("img", alt=description, src=f"data:image/png;base64,{base64.b64encode(png).decode()}")


def _table(rows: Iterable[tuple[str, object]]) -> Element:
    return _tag("table", [_tag("tr", [_tag("th", name), _tag("td", str(value))]) for name, value in rows])


def _outcome(solution: Run) -> Iterator[Element]:
    summary = solution.summary
    yield _tag("p", summary.status.replace("_", " "), class_="good" if summary.status == "converged" else "bad")
    yield _table(row for row in overview(summary, solution.settings.tol) if row != ("status", summary.status))
    if summary.notes:
        yield _tag("pre", "\n".join(summary.notes))


def _settings(solution: Run) -> Iterator[tuple[str, object]]:
    for call in solution.stages:
        yield f"stage {call.name}", ", ".join(f"{name} = {value}" for name, value in call.arguments) or "on"
    for name, value in asdict(solution.settings).items():
        if value is not None:
            yield name, list(value) if isinstance(value, tuple) else value


def _statement(problem: Problem) -> Iterator[Element]:
    """Formulas are drawn as outlines, so they need no font and no script."""
    lines, left, formulas = to_latex(problem), ALL_FORMULAS, []
    for line in lines:
        if len(line) <= min(left, LONGEST_FORMULA) and (formula := _typeset(line)) is not None:
            formulas.append(formula)
            left -= len(line)
    yield _tag("div", formulas, class_="formulas")
    if len(formulas) < len(lines):
        yield _tag("p", f"{len(lines) - len(formulas)} of {len(lines)} formulas are shown only in the spec below.")
    replaced = (f"# --set {name}={value}\n" for name, value in problem.source.constants.items())
    yield _tag("pre", "".join(replaced) + problem.source.text)


def _typeset(latex: str) -> Element | None:
    """None if the formula is beyond matplotlib's subset of LaTeX. This takes half the time of `math_to_image`."""
    try:
        outline = TextPath((0, 0), f"${latex}$", 200, FontProperties(math_fontfamily="stix"))
    except (ValueError, RecursionError):
        return None
    points = np.rint(np.asarray(outline.vertices) * (1, -1)).astype(int)
    steps, last = [], None
    for code, (x, y) in zip(np.asarray(outline.codes).tolist(), points.tolist()):
        steps.append("Z" if code == outline.CLOSEPOLY else f"{' ' if code == last else ' MLQC'[code]}{x} {y}")
        last = code
    (left, top), (width, height) = points.min(0) - 10, np.ptp(points, axis=0) + 20
    size = {"viewBox": f"{left} {top} {width} {height}", "width": f"{width / 10}", "height": f"{height / 10}"}
    return _tag("svg", [_tag("path", d="".join(steps))], role="img", **size, **{"aria-label": latex})


def _verification(problem: Problem) -> Iterator[Element]:
    if not problem.exact:
        return
    found = within(VERIFICATION_SECONDS, lambda: verify(problem, PROOF_SECONDS))
    if found:
        yield _tag("p", found.verdict, class_="good" if found.verdict in ("proved", "numerical") else "bad")
        yield _tag("pre", str(found).replace(f"{problem.source.name}:", ""))
    if not found or found.verdict in ("numerical", "undecided"):
        opening = "The report gives little time to proofs" if found else "The report's time for it ran out"
        yield _tag("p", f"{opening}. Run `pdesym verify` on the spec for a full attempt.")
