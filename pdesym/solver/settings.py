"""The solver's settings: what `option` lines, `--option` and keywords of `solve` can set."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pdesym.errors import Diagnostic, Position, SpecError
from pdesym.problem.record import Option, Problem, Value

Rule = tuple[str, Callable[[Any], Any]]
"""What a value must be, in words, and a function that gives the accepted value or None."""


def number(low: float, high: float) -> Rule:
    return f"a number from {low:g} to {high:g}", lambda v: float(v) if _is_number(v) and low <= v <= high else None


def whole(low: int, high: int) -> Rule:
    def accept(value: Any) -> int | None:
        return int(value) if _is_number(value) and low <= value <= high and value == int(value) else None

    return f"a whole number from {low} to {high:,}", accept


def one_of(*words: str) -> Rule:
    return "one of " + ", ".join(words), lambda v: v.lower() if isinstance(v, str) and v.lower() in words else None


def list_of(rule: Rule, longest: int) -> Rule:
    def accept(value: Any) -> tuple[Any, ...] | None:
        items = tuple(map(rule[1], value if isinstance(value, tuple | list) else [value]))
        return items if len(items) <= longest and None not in items else None

    return f"a list of up to {longest} items, each {rule[0]}", accept


def or_python(rule: Rule, what: str) -> Rule:
    """A module, a class or a function is taken as it is."""
    return f"{rule[0]}, or in Python {what}", lambda v: v if callable(v) else rule[1](v)


def one_or_each(rule: Rule) -> Rule:
    """One value stays by itself, and several make a tuple."""

    def accept(value: Any) -> Any:
        items = list_of(rule, 1024)[1](value)
        return items[0] if items and len(items) == 1 else items or None

    return f"{rule[0]}, or a list of them", accept


def _python(what: str) -> Rule:
    return f"{what}, given in Python", lambda v: v if callable(v) else None


def _network(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(value) if value and all(map(callable, value)) else None
    return value if callable(value) else _NETWORKS[1](value)


Hook = Callable[..., Any]
CUSTOM = "custom"
"""What a solution's settings hold in place of a Python object."""
NAMED_MODULES = "fourier", "modified_mlp"
STEPPERS = "neural_galerkin", "ceens"
"""The methods that step a network of space through time."""
VIPINN = {"loss": "likelihood", "extra_outputs": 1, "optimiser": "adam"}
"""What `method = vipinn` stands for."""
_NETWORKS = one_of("auto", "chebyshev", "mlp", "sine", "tanh", *NAMED_MODULES)
_OPTIMISER = or_python(
    one_of("lm", "adam", "lbfgs"), "a function such as lambda parameters: torch.optim.Adam(parameters)"
)
_WEIGHTING = or_python(
    one_of("fixed", "apinn", "ntk", "gradient_norm", "causal"), "a function of the terms and the step"
)
SWITCH: Rule = "true or false", lambda v: v if isinstance(v, bool) else None
WIDTHS = list_of(whole(1, 4096), 32)
_DEVICE: Rule = "auto, cpu, cuda or cuda:N", lambda v: v if re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", str(v)) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _setting(default: Any, rule: Rule) -> Any:
    return field(default=default, metadata={"rule": rule})


@dataclass(frozen=True)
class Settings:
    """A count of 0 and an empty list leave the choice to the solver."""

    tol: float = _setting(1e-4, number(1e-15, 1))
    max_time: float = _setting(300.0, number(1e-3, 1e8))
    seed: int = _setting(0, whole(0, 2**32 - 1))
    device: str = _setting("auto", _DEVICE)
    modes: int = _setting(1, whole(1, 100))
    memory: float = _setting(0.0, number(0, 1e4))
    checkpoint_every: float = _setting(10.0, number(0, 1e8))
    method: str = _setting(
        "auto", one_of("auto", "collocation", "elements", "spectral", "volumes", "vipinn", *STEPPERS)
    )
    network: str | Hook | tuple[Hook, ...] = _setting("auto", (f"{_NETWORKS[0]}, or in Python a module", _network))
    hidden: tuple[int, ...] = _setting((), WIDTHS)
    optimiser: str | Hook | tuple[str | Hook, ...] = _setting("lm", one_or_each(_OPTIMISER))
    scheduler: str | Hook | None = _setting(None, _python("a function of the optimiser that makes a scheduler"))
    weighting: str | Hook = _setting("fixed", _WEIGHTING)
    loss: str | Hook | None = _setting(None, or_python(one_of("likelihood"), "a function of the terms"))
    likelihood: float = _setting(2e-3, number(0, 1e6))
    extra_outputs: int = _setting(0, whole(0, 64))
    stepper: str | Hook | None = _setting(None, _python("a function of the network that makes a stepper"))
    dt: float = _setting(0.0, number(0, 1e300))
    sampler: str | Hook = _setting("fixed", or_python(one_of("fixed", "residual"), "a function that gives points"))
    resample_every: int = _setting(0, whole(0, 10**9))
    history_every: int = _setting(0, whole(0, 10**9))
    steps: int | tuple[int, ...] = _setting(0, one_or_each(whole(0, 10**9)))
    rate: float = _setting(1e-3, number(1e-12, 10))
    halve_every: int = _setting(0, whole(0, 10**9))
    points: int = _setting(0, whole(0, 10**9))
    boundary_points: int = _setting(0, whole(0, 10**9))
    initial_points: int = _setting(0, whole(0, 10**9))
    interface_points: int = _setting(0, whole(0, 10**9))
    protocol: bool = _setting(False, SWITCH)

    @property
    def optimisers(self) -> tuple[str | Hook, ...]:
        return self.optimiser if isinstance(self.optimiser, tuple) else (self.optimiser,)

    @property
    def steps_a_network(self) -> bool:
        return bool(self.stepper) or self.method in STEPPERS

    @property
    def hooks(self) -> list[str]:
        """The settings that hold a Python object."""
        return [name for name, v in vars(self).items() if any(map(callable, v if isinstance(v, tuple) else [v]))]

    def recorded(self) -> "Settings":
        custom: dict[str, Any] = dict.fromkeys(self.hooks, CUSTOM)
        return replace(self, **custom)


RULES: dict[str, Rule] = {setting.name: setting.metadata["rule"] for setting in fields(Settings)}


def defaults(problem: Problem) -> list[Option]:
    """Noisy readings seldom fix a field to better than some percent, and its kinks make each further digit dear."""
    return [Option("tol", 1e-2)] if problem.penalties else []


def resolve(options: Iterable[Option]) -> Settings:
    """Later options override earlier ones."""
    values = {}
    for option in options:
        name = known("option", option.name.replace("optimizer", "optimiser"), RULES, option.position)
        values[name] = accepted(name, option.value, RULES[name], option.position)
    return Settings(**VIPINN | values if values.get("method") == "vipinn" else values)


def known(kind: str, name: str, names: Collection[str], position: Position) -> str:
    if name in names or name.lower() in names:
        return name if name in names else name.lower()
    close = difflib.get_close_matches(name, names, 1)
    fix = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}" if names else "leave it out"
    raise SpecError(Diagnostic(position, f"there is no {kind} named {name}", fix))


def accepted(name: str, value: Value, rule: Rule, position: Position) -> Any:
    result = rule[1](value)
    if result is None:
        shown = repr(value) if len(repr(value)) < 200 and "\n" not in repr(value) else f"this {type(value).__name__}"
        raise SpecError(Diagnostic(position, f"{name} cannot be {shown}", f"it must be {rule[0]}"))
    return result
