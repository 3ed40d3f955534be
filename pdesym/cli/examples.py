"""`pdesym examples`."""

from pathlib import Path
from typing import Annotated

import typer

from pdesym.errors import PdesymError
from pdesym.resources import shipped


def examples(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The example to copy.")] = None,
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to put it.")] = Path(),
) -> None:
    """List the shipped specs, or copy one out with its data."""
    specs = {path.stem: path for path in sorted(shipped("specs").glob("*.pde"))}
    if name is None:
        for stem, path in specs.items():
            print(f"{stem:{max(map(len, specs))}}  {path.read_text('utf-8').splitlines()[0].lstrip('# ')}")
        return
    spec = specs.get(name.removesuffix(".pde"))
    if spec is None:
        from pdesym.language.diagnostics import suggestion

        raise PdesymError(f"there is no example named {name}; {suggestion(name, specs) or 'see `pdesym examples`'}")
    text = spec.read_text("utf-8")
    files = [spec, *(path for path in spec.parent.iterdir() if f'"{path.name}"' in text)]
    copies = {folder / path.name: path.read_bytes() for path in files}
    for target, content in copies.items():
        if target.exists() and target.read_bytes() != content:
            raise PdesymError(f"{target} exists and differs from the example; move it, or name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for target, content in copies.items():
        target.write_bytes(content)
        print(target)
