"""A summary in words, for a terminal or a notebook."""

import math
from itertools import zip_longest

from pdesym.results.summary import Summary

LISTED = 8
"""The most times that are shown of one event."""


def error_text(error: float | None) -> str:
    return "unknown" if error is None else f"{error:.1e}"


def _number(value: float | None) -> str:
    return "no finite value" if value is None else f"{value:.10g}"


def eigenvalue_texts(summary: Summary, digits: int) -> list[str]:
    """An imaginary part is left out if it is below the last digit of the real one."""
    return [
        f"{re:.{digits}g}" + (f"{im:+.{digits}g}*I" if abs(im) > 0.1**digits * abs(re) else "")
        for re, im in zip_longest(summary.eigenvalues, summary.eigenvalues_im, fillvalue=0.0)
    ]


def overview(summary: Summary, tolerance: float) -> list[tuple[str, str]]:
    """Labels with their texts. The notes are left out."""

    def with_unit(name: str, text: str) -> str:
        return f"{text} {summary.units.get(name, '')}".rstrip()

    rows = [
        ("status", summary.status),
        ("estimated error", f"{error_text(summary.estimated_error)} (tolerance {tolerance:g})"),
    ]
    rows += [(label, text) for label, text in (("reach", summary.extent), ("stability", summary.stability)) if text]
    if summary.exact_refuted or summary.exact_error is not None:
        refuted = "not measured: the exact solution is refuted"
        rows.append(("exact error", refuted if summary.exact_refuted else error_text(summary.exact_error)))
    for name, value in summary.unknowns.items():
        spread = summary.standard_errors.get(name, 0.0)
        remark = " (not determined by the data)" if spread is None else f" +/- {spread:.2g}" if spread else ""
        rows.append((name, with_unit(name, _number(value) + remark * bool(spread)) + remark * (not spread)))
    if len(summary.eigenvalues) > 1:
        rows.append(("eigenvalues", with_unit(next(iter(summary.unknowns)), ", ".join(eigenvalue_texts(summary, 10)))))
    for name, value in summary.outputs.items():
        where = ", ".join(with_unit(x, f"{x} = {at:.6g}") for x, at in summary.locations.get(name, {}).items())
        rows.append((name, with_unit(name, _number(value)) + f" at {where}" * bool(where)))
    for name, ((x, _), (_, values)) in ((name, curve.items()) for name, curve in summary.curves.items()):
        low, high = (pick((v for v in values if v is not None), default=math.nan) for pick in (min, max))
        rows.append((name, with_unit(name, f"a curve over {x}, between {low:.6g} and {high:.6g}")))
    for line in dict.fromkeys(int(firing["line"]) for firing in summary.events):
        times = [f"{firing['time']:.8g}" for firing in summary.events if firing["line"] == line]
        shown = [*times[:LISTED], f"... {times[-1]} ({len(times):,} in all)"] if times[LISTED + 1 :] else times
        rows.append((f"event of line {line}", f"at {', '.join(shown)}"))
    if found := summary.regularisation:
        rows.append(
            ("regularisation", ", ".join(f"{key.replace('_', ' ')} {value:.3g}" for key, value in found.items()))
        )
    for name, report in summary.stages.items():
        items = [
            f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}" for key, value in report.items()
        ]
        rows.append((f"stage {name}", ", ".join(items) or "applied"))
    return [*rows, ("method", summary.method), ("network", summary.network), ("time", f"{summary.seconds:.1f} s")]


def overview_text(summary: Summary, tolerance: float, *further: tuple[str, str]) -> str:
    rows = [*overview(summary, tolerance), *further]
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:{width}}  {text}" for label, text in rows)
