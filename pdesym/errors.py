"""The errors that pdesym raises on purpose, and how they are shown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Position:
    """A place in a file. Lines and columns count from 1; `text` is the whole line."""

    file: str = "<spec>"
    line: int = 1
    column: int = 1
    length: int = 1
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    position: Position
    message: str
    fix: str = ""
    severity: str = "error"

    def __str__(self) -> str:
        at = self.position
        lines = [f"{at}: {self.severity}: {self.message}"]
        if at.text:
            start = max(0, at.column - 81)
            shown = at.text.replace("\t", " ")[start : start + 160]
            indent = at.column - 1 - start
            lines += [f"    {shown}", "    " + " " * indent + "^" * max(1, min(at.length, len(shown) - indent))]
        if self.fix:
            lines.append(f"    {self.fix}")
        return "\n".join(lines)


class PdesymError(Exception):
    """A bad spec, file or option. The message names the cause and the fix."""


class SpecError(PdesymError):
    """One or more located mistakes in a spec or in a file that it names."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class UnsupportedError(SpecError):
    """The spec may be right, but it asks for something that pdesym cannot do."""


class Declined(UnsupportedError):
    """One method cannot solve the problem, and another may."""
