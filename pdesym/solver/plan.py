"""What is to be trained: the terms, the cuts and the weighting. Stages edit the plan before anything is compiled."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import sympy as sp

from pdesym.errors import Diagnostic, SpecError, UnsupportedError
from pdesym.problem.discontinuities import natural_cuts
from pdesym.problem.interfaces import interface_terms
from pdesym.problem.locations import is_located
from pdesym.problem.marching import Direction, find_direction
from pdesym.problem.memory import delayed_breaks, has_memory
from pdesym.problem.record import Equation, Option, Place, Problem
from pdesym.problem.terms import Term, data_terms, equation_terms, penalty_terms
from pdesym.solver.settings import NAMED_MODULES, STEPPERS, Settings
from pdesym.symbolic.nodes import NonlocalTerm

if TYPE_CHECKING:
    from pdesym.training.weightings import Weighting


@dataclass
class Plan:
    problem: Problem
    settings: Settings
    terms: list[Term]
    cuts: dict[int, tuple[float, ...]]
    """By axis, the values at which the domain is cut into its first cells."""
    direction: Direction | None
    """Set if the problem may be solved time slab after time slab."""
    weighting: "Callable[[], Weighting] | None" = None
    """Makes the weighting, in place of the one that the settings name."""
    subdomains: dict[int, tuple[float, ...]] = field(default_factory=dict)
    """The cuts that were asked for by name."""
    hidden: tuple[tuple[int, ...], ...] = ()
    """A perceptron's widths for each subdomain, in place of the settings' one list."""
    warm_start: bool = False
    """Whether each cell's perceptron starts from one that was briefly trained on the whole domain."""
    notes: list[Diagnostic] = field(default_factory=list)
    """For the summary."""
    is_staged: bool = False
    """Whether a stage, or a run that was split into subdomains, needs collocation."""

    @classmethod
    def bare(cls, problem: Problem, settings: Settings, is_staged: bool) -> "Plan":
        """For a method that derives no conditions between cells."""
        return cls(problem, settings, equation_terms(problem) + data_terms(problem), {}, None, is_staged=is_staged)

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> "Plan":
        smooth = (
            *problem.equations,
            *(Equation(d.expression, sp.S.Zero, Place(), d.position) for d in problem.penalties),
        )
        terms = equation_terms(problem) + interface_terms(replace(problem, equations=smooth))
        terms += data_terms(problem) + penalty_terms(problem)
        if settings.protocol:  # The literature counts periodic ends as a boundary.
            terms = [replace(t, role="boundary") if t.interface and t.interface.periodic else t for t in terms]
        cuts = natural_cuts(problem)
        if has_memory(problem):
            axis = len(problem.space)
            cuts[axis] += tuple(delayed_breaks(problem, cuts[axis]))
        return cls(problem, settings, terms, cuts, find_direction(problem))

    @property
    def asks_for_perceptrons(self) -> bool:
        return bool(self._perceptron_settings) or self.settings.network not in ("auto", "chebyshev")

    @property
    def needs_collocation(self) -> str:
        """What no other method takes, if the plan holds any such thing."""
        problem, settings = self.problem, self.settings
        if self.is_staged or self.asks_for_perceptrons or (settings.network, settings.weighting) != ("auto", "fixed"):
            return "stages or a network's settings"
        if any(is_located(problem, node) for e in problem.equations for node in e.residual.atoms(NonlocalTerm)):
            return "an unknown place"
        return (
            "a range that is infinite or starts as a point"
            if self.is_stretched
            else "`regularise`" * bool(problem.penalties)
        )

    @property
    def is_stretched(self) -> bool:
        """Whether a coordinate was changed by a map that is singular at an end."""
        return any(c.stands_for is not None and c.stands_for.diff(c.symbol, 2) != 0 for c in self.problem.coordinates)

    @property
    def is_prescribed(self) -> bool:
        """Whether the user fixes the network or its training."""
        return bool(self._perceptron_settings) or self.warm_start

    @property
    def keeps_one_network(self) -> bool:
        """Whether the answer is the prescribed network alone. Corrections then serve only to estimate its error."""
        return self._is_set("steps") or self._is_set("optimiser") or "network" in self.settings.hooks

    @property
    def _perceptron_settings(self) -> list[str]:
        settings, names = (
            self.settings,
            ("hidden", "optimiser", "steps", "points", "protocol", "sampler", "extra_outputs"),
        )
        given = [name for name in names if self._is_set(name)] + settings.hooks + ["hidden"] * bool(self.hidden)
        given += ["method"] * settings.steps_a_network
        return given + ["network"] * (settings.network in NAMED_MODULES) + ["weighting"] * self.weighs_by_function

    @property
    def weighs_by_function(self) -> bool:
        """Such a weighting serves the prescribed training alone, and multiplies a stage's weights."""
        return self.settings.weighting not in ("fixed", "apinn")

    @property
    def runs_autograd(self) -> bool:
        """If not, the solve runs in torch's inference mode, which is quicker."""
        settings = self.settings
        return bool(settings.hooks or settings.loss) or settings.network in NAMED_MODULES or self._is_set("sampler")

    def _is_set(self, name: str) -> bool:
        return bool(getattr(self.settings, name) != getattr(Settings(), name))

    def review(self, options: Iterable[Option]) -> None:
        """Refuse settings that contradict each other, and note those that have no effect."""
        first = self.problem.equations[0].position
        at = {option.name.lower(): option.position for option in options}
        if self.asks_for_perceptrons and has_memory(self.problem):
            self.direction = None
        if self.problem.penalties and self.asks_for_perceptrons:
            message, fix = "`regularise` needs polynomials to choose its weight", "leave out the network's settings"
            raise UnsupportedError(Diagnostic(self.problem.penalties[0].position, message, fix))
        if self.problem.events and (self.asks_for_perceptrons or not self.direction):
            message = "events are followed only from initial values, by polynomials that march in time"
            fix = "leave out unknowns, data, cuts in time and a network's settings; `minimise` can fit an unknown"
            raise UnsupportedError(Diagnostic(self.problem.events[0].position, message, fix))
        if self.settings.network == "chebyshev" and (names := self._perceptron_settings):
            message = f"network = chebyshev cannot be used with `{names[0]}`, which is a perceptron's setting"
            fix = f"leave out `{names[0]}`, or set network = mlp"
            raise SpecError(Diagnostic(at.get(names[0], at.get("network", first)), message, fix))
        for name, message, fix in self._conflicts():
            raise SpecError(Diagnostic(at.get(name, first), message, fix))
        counts, has_adam = ("boundary_points", "initial_points", "interface_points"), "adam" in self.settings.optimisers
        idle = [(name, "it needs optimiser = adam") for name in ("rate", "halve_every") if not has_adam]
        idle += [(name, "it needs a perceptron: set network = mlp") for name in counts if not self.asks_for_perceptrons]
        idle += [("modes", "the spec has no eigenvalue")] * (not self.problem.is_eigenproblem)
        idle += [("weighting", "a stage sets the weights")] * bool(self.weighting and not self.weighs_by_function)
        idle += [("resample_every", "it needs a sampler")] * (not self._is_set("sampler"))
        idle += [("likelihood", "it needs method = vipinn")] * (self.settings.loss != "likelihood")
        idle += [("dt", f"it needs method = {' or '.join(STEPPERS)}")] * (not self.settings.steps_a_network)
        idle += [("hidden", "your module has its own widths")] * ("network" in self.settings.hooks)
        idle += [("hidden", "the decompose stage sets the widths")] * bool(self.hidden)
        self.notes += [
            Diagnostic(at.get(name, first), f"`{name}` has no effect: {why}", "", "note")
            for name, why in idle
            if self._is_set(name)
        ]

    def _conflicts(self) -> Iterator[tuple[str, str, str]]:
        """Each setting that cannot be followed, why, and the fix."""
        settings, count = self.settings, len(self.settings.optimisers)
        if settings.steps and (len(settings.steps) if isinstance(settings.steps, tuple) else 1) != count:
            fix = "as in optimiser = [adam, lm] with steps = [1000, 50]"
            yield "steps", f"`steps` needs one count for each optimiser, and there are {count}", fix
        if settings.loss and "lm" in settings.optimisers:
            fix = "set optimiser to adam, lbfgs or one of torch.optim"
            yield "loss", "Levenberg-Marquardt minimises sums of squares, so it cannot take another `loss`", fix
        if settings.loss == "likelihood" and settings.network in NAMED_MODULES:
            fix = "leave out `network`, or pass a module with one more output in Python"
            yield "network", f"VI-PINN needs an output for the variance, and {settings.network} has none", fix
        if settings.stepper and settings.method != "auto":
            yield "stepper", "`stepper` and `method` both choose the method", "leave out one of them"
        if settings.scheduler and settings.optimisers[0] in ("lm", "lbfgs"):
            fix = "set optimiser to adam or one of torch.optim"
            yield "scheduler", f"a scheduler serves the first optimiser, and {settings.optimisers[0]} has no rate", fix
        if settings.scheduler and settings.halve_every:
            yield "scheduler", "`halve_every` and `scheduler` both set the rate", "leave out one of them"
        if settings.weighting == "causal" and not self.problem.time:
            yield "weighting", "causal weights need a `time` coordinate", "choose another weighting"
        if self.hidden and (settings.network in NAMED_MODULES or "network" in settings.hooks):
            fix = "leave it out of the stage; in Python, `network` takes a list with a module for each subdomain"
            yield "network", "the decompose stage's `hidden` is for plain perceptrons", fix
