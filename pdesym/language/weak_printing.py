"""A weak form as text."""

from pdesym.language.printing import Printer
from pdesym.problem.weak_form import WeakForm


def printed(form: WeakForm) -> tuple[str, ...]:
    problem, printer = form.problem, Printer(form.with_rates)
    show, lines = printer.doprint, []
    for e in form.equations:
        test = f"test({problem.fields[e.field].name})"
        terms = [(part, f"{test}_{x}") for part, x in zip(e.flux, problem.symbols)] + [(e.source, test)]
        body = " + ".join(f"({show(part.doit())})*{name}" for part, name in terms if part != 0)
        loads = "".join(f" + ({show(strength)})*{test}{at}" for at, strength in e.loads)
        flux = f" - integral({test}*flux({problem.fields[e.field].name}) on its boundary)" * any(e.flux)
        lines.append(f"integral({body}{printer.place(e.place)}){loads}{flux} = 0")
    held = [f"{problem.fields[e.field].name} (line {e.line.position.line})" for e in (*form.essential, *form.pins)]
    natural = sorted({e.position.line for e in form.natural})
    lines += [f"values are given, and the test function is zero: {', '.join(dict.fromkeys(held))}"] * bool(held)
    lines += [f"the flux comes from line{'s' * (len(natural) > 1)} {', '.join(map(str, natural))}"] * bool(natural)
    lines += [f"one degree lower: {', '.join(problem.fields[f].name for f in form.lowered)}"] * bool(form.lowered)
    return ("weak form:", *(f"  {line}" for line in lines))
