"""How the parser places its errors, and gathers several in one run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from pdesym.errors import Diagnostic, PdesymError, Position, SpecError, UnsupportedError
from pdesym.symbolic.units import UnitError

MOST_ERRORS = 20


class Mistake(Exception):
    """An error raised by code that does not know its place. The nearest `located` block supplies it."""

    def __init__(self, message: str, fix: str = "", unsupported: bool = False) -> None:
        super().__init__(message)
        self.message, self.fix, self.unsupported = message, fix, unsupported

    def at(self, position: Position) -> SpecError:
        return (UnsupportedError if self.unsupported else SpecError)(Diagnostic(position, self.message, self.fix))


@contextmanager
def located(position: Position) -> Iterator[None]:
    """Give a place to whatever the block refuses, SymPy's own refusals included."""
    try:
        yield
    except Mistake as mistake:
        raise mistake.at(position) from None
    except SpecError:
        raise
    except UnitError as error:
        raise Mistake(error.message, error.fix).at(position) from None
    except PdesymError as error:
        raise Mistake(str(error)).at(position) from None
    except RecursionError:
        raise Mistake("this is nested too deeply, past the limit of the parser").at(position) from None
    except (ArithmeticError, NotImplementedError, TypeError, ValueError) as error:
        raise Mistake(f"this cannot be evaluated: {' '.join(str(error).split())[:200]}").at(position) from error


class Errors:
    """Collects the errors of independent statements."""

    def __init__(self) -> None:
        self.found: dict[Diagnostic, type[SpecError]] = {}

    def add(self, error: SpecError) -> None:
        self.found.update(dict.fromkeys(error.diagnostics, type(error)))
        if len(self.found) >= MOST_ERRORS:
            self.raise_any()

    @contextmanager
    def caught(self, position: Position) -> Iterator[None]:
        try:
            with located(position):
                yield
        except SpecError as error:
            self.add(error)

    def raise_any(self) -> None:
        if self.found:
            kind = UnsupportedError if set(self.found.values()) == {UnsupportedError} else SpecError
            raise kind(*sorted(self.found, key=lambda error: (error.position.line, error.position.column))) from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """`did you mean kappa?`, or nothing if no known name is close."""
    candidates = list(known)
    close = [word for word in candidates if word.casefold() == name.casefold()]
    close = close or get_close_matches(name[:100], candidates, n=1, cutoff=0.7)
    return f"did you mean {close[0]}?" if close else ""
