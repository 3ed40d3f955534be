"""What takes more than one solve of a standard form: an optimisation, and unknowns that must keep within bounds."""

from pdesym.errors import SpecError
from pdesym.results.solution import Solution
from pdesym.rewriting.optimality import controls, design_variables
from pdesym.studies.bounds import within_bounds
from pdesym.studies.study import Study


def solved(study: Study) -> Solution:
    if study.resume and study.is_a_search:
        study.monitor.continue_from(study.resume.history, study.resume.summary.seconds)
    try:
        if not (problem := study.standard.problem).optimisation:
            return within_bounds(study)
        from pdesym.studies import control, design

        solution = design.optimal(study) if design_variables(problem) else within_bounds(study)
        return control.tested(study, solution) if controls(problem) else solution
    except BaseException as error:
        vars(error).pop("solution", None)
        if study.last and not isinstance(error, SpecError):
            vars(error)["solution"] = study.unfinished(study.last)
        raise
