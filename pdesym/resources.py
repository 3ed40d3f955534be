"""Where the shipped grammars and specs are."""

from pathlib import Path

VERSION = "0.2.0"


def shipped(folder: str) -> Path:
    """A wheel holds `grammars` and `specs` inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
