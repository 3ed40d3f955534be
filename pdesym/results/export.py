"""A solution in the formats of other tools. Points of a grid that lie outside a field's domain hold NaN."""

import zipfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pdesym.errors import PdesymError
from pdesym.results.folder import replacing
from pdesym.results.grids import Grid, GridLike, make_grid
from pdesym.results.quantities import Quantity, Values, of_expression, of_flow, real_tensors, written
from pdesym.results.run import Run
from pdesym.results.samples import Sampler
from pdesym.results.tables import write_columns

if TYPE_CHECKING:
    import xarray

    from pdesym.results.vtk import Frames

Writer = Callable[[Run, Path, GridLike, int, Sequence[str]], None]


def export(
    solution: Run,
    path: str | Path,
    *,
    grid: GridLike = None,
    expressions: Sequence[str] = (),
    mode: int = 0,
    overwrite: bool = False,
) -> None:
    """Write the format that the name ends in: .csv, .npz, .nc, .vtu, .pvd or .onnx.

    `expressions` take the place of the fields. A file appears only once it is whole.
    """
    path = Path(path)
    if (writer := WRITERS.get(path.suffix.lower())) is None:
        raise PdesymError(f"the format of {path.name} is not known; end the name in one of {', '.join(WRITERS)}")
    require_free(path, overwrite)
    if writer is _pvd:
        require_free(_frames_folder(path), overwrite)
    writer(solution, path, grid, mode, expressions)


def require_free(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise PdesymError(f"{path} cannot be written, because there is no folder {path.parent}")
    if path.exists() and not overwrite:
        raise PdesymError(f"{path} exists; choose another name, or replace it with --overwrite")


def to_xarray(solution: Run, grid: GridLike = None, mode: int = 0, expressions: Sequence[str] = ()) -> "xarray.Dataset":
    """A variable for each field, over its own arguments. The attributes hold the spec and the solve's figures."""
    _require_package("xarray", "export")
    import xarray

    problem, summary, points = solution.problem, solution.summary, make_grid(solution.problem, grid)
    shown = written(solution, expressions)
    values, variables = _on_grid(solution, points, mode, shown), {}
    arguments = {} if expressions else {field.name: field.arguments for field in problem.fields}
    for name in values:
        own = [symbol.name for symbol in arguments.get(name, problem.symbols) if symbol.name in points.free]
        # Along any other coordinate the field is constant, but for the NaN outside a shape.
        others = tuple(axis for axis, free in enumerate(points.free) if free not in own)
        array = xarray.Variable([n for n in points.free if n in own], np.fmax.reduce(values[name], others))
        variables[name] = array.transpose(*own)
    constants = zip(problem.unknowns, solution.model(mode).constants.tolist())
    attributes = {
        "spec": problem.source.text,
        "status": summary.status,
        "estimated_error": summary.estimated_error,
        "reach": summary.extent or None,
        **{f"set_{name}": value for name, value in problem.source.constants.items()},
        **{f"unknown_{unknown.symbol.name}": value for unknown, value in constants},
        **{f"output_{name}": value for name, value in summary.outputs.items() if mode == 0},
    }
    dataset = xarray.Dataset(variables, points.axes, {k: v for k, v in attributes.items() if v is not None})
    units = {c.name: problem.units.get(c.name) for c in problem.coordinates} | {
        n: q.unit for q in shown for n in q.parts
    }
    for name in filter(units.get, units):
        dataset[name].attrs["units"] = units[name]
    return dataset


def _require_package(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise PdesymError(f"this needs the package {package}; install it with: pip install 'pdesym[{extra}]'")


def _on_grid(solution: Run, grid: Grid, mode: int, shown: Sequence[Quantity]) -> Values:
    found = Sampler(solution, shown).values(grid.points(), mode)
    return {name: values.reshape(grid.shape) for name, values in found.items()}


def _csv(solution: Run, path: Path, grid: GridLike, mode: int, expressions: Sequence[str]) -> None:
    axes = make_grid(solution.problem, grid)
    points = axes.points()
    values = Sampler(solution, written(solution, expressions)).values(points, mode)
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        write_columns(stream, [*axes.axes, *values], [*points.T, *values.values()])


def _npz(solution: Run, path: Path, grid: GridLike, mode: int, expressions: Sequence[str]) -> None:
    axes = make_grid(solution.problem, grid)
    _require_names(shown := written(solution, expressions))
    # np.savez takes the names as keywords, and so would mistake a field named `file` for its own argument.
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in (axes.axes | _on_grid(solution, axes, mode, shown)).items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array)


def _netcdf(solution: Run, path: Path, grid: GridLike, mode: int, expressions: Sequence[str]) -> None:
    _require_names(written(solution, expressions))
    dataset = to_xarray(solution, grid, mode, expressions)
    with replacing(path) as partial:
        dataset.to_netcdf(partial)


def _require_names(shown: Sequence[Quantity]) -> None:
    for quantity in shown:
        if not quantity.name.isidentifier():
            raise PdesymError(f'this format needs a name for each array, as in --expr "a = {quantity.name}"')


def _frames(solution: Run, grid: GridLike, mode: int, expressions: Sequence[str]) -> "Frames":
    """Beside the fields go a flow's velocity, and the vectors and matrices that the spec names."""
    from pdesym.results.vtk import Frames

    named = (
        []
        if expressions
        else [*of_flow(solution.problem), *(of_expression(solution, name) for name in solution.vocabulary.tensors())]
    )
    distinct = {q.name: q for quantity in (*named, *written(solution, expressions)) for q in real_tensors(quantity)}
    return Frames(solution, [*distinct.values()], grid, mode)


def _vtu(solution: Run, path: Path, grid: GridLike, mode: int, expressions: Sequence[str]) -> None:
    _frames(solution, grid, mode, expressions).write_one(path)


def _frames_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_frames")


def _pvd(solution: Run, path: Path, grid: GridLike, mode: int, expressions: Sequence[str]) -> None:
    _frames(solution, grid, mode, expressions).write_series(path, _frames_folder(path))


def _onnx(solution: Run, path: Path, grid: GridLike, mode: int, expressions: Sequence[str]) -> None:
    if grid is not None or expressions:
        raise PdesymError(
            "an ONNX file holds the network itself, which takes any points; leave out the grid and --expr"
        )
    _require_package("onnx", "onnx")
    from pdesym.results.onnx_graph import to_onnx

    with replacing(path) as partial:
        partial.write_bytes(to_onnx(solution.problem, solution.model(mode)).SerializeToString())


WRITERS: dict[str, Writer] = {".csv": _csv, ".npz": _npz, ".nc": _netcdf, ".vtu": _vtu, ".pvd": _pvd, ".onnx": _onnx}
