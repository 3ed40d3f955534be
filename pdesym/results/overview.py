"""A summary in words, for a terminal or a notebook."""

from itertools import zip_longest

from pdesym.results.summary import Summary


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
        rows.append((name, _number(value) + remark))
    if len(summary.eigenvalues) > 1:
        rows.append(("eigenvalues", ", ".join(eigenvalue_texts(summary, 10))))
    rows += [(name, _number(value)) for name, value in summary.outputs.items()]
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
