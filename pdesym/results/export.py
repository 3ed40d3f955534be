"""A solution in the formats of other tools. Points of a grid that lie outside a field's domain hold NaN."""

import zipfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pdesym.errors import PdesymError
from pdesym.results.folder import replacing
from pdesym.results.grids import Grid, GridLike, make_grid
from pdesym.results.run import Run
from pdesym.results.samples import Values, fields_at
from pdesym.results.tables import write_columns

if TYPE_CHECKING:
    import xarray

Writer = Callable[[Run, Path, GridLike, int], None]


def export(solution: Run, path: str | Path, *, grid: GridLike = None, mode: int = 0, overwrite: bool = False) -> None:
    """Write the format that the name ends in: .csv, .npz, .nc, .vtu, .pvd or .onnx.

    A file appears only once it is whole.
    """
    path = Path(path)
    if (writer := WRITERS.get(path.suffix.lower())) is None:
        raise PdesymError(f"the format of {path.name} is not known; end the name in one of {', '.join(WRITERS)}")
    require_free(path, overwrite)
    if writer is _pvd:
        require_free(_frames_folder(path), overwrite)
    writer(solution, path, grid, mode)


def require_free(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise PdesymError(f"{path} cannot be written, because there is no folder {path.parent}")
    if path.exists() and not overwrite:
        raise PdesymError(f"{path} exists; choose another name, or replace it with --overwrite")


def to_xarray(solution: Run, grid: GridLike = None, mode: int = 0) -> "xarray.Dataset":
    """A variable for each field, over its own arguments. The attributes hold the spec and the solve's figures."""
    _require_package("xarray", "export")
    import xarray

    problem, summary, points = solution.problem, solution.summary, make_grid(solution.problem, grid)
    values, variables = _on_grid(solution, points, mode), {}
    for field in problem.fields:
        own = [symbol.name for symbol in field.arguments if symbol.name in points.free]
        # Along any other coordinate the field is constant, but for the NaN outside a shape.
        others = tuple(axis for axis, name in enumerate(points.free) if name not in own)
        array = xarray.Variable([n for n in points.free if n in own], np.fmax.reduce(values[field.name], others))
        variables[field.name] = array.transpose(*own)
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
    for name in problem.units.keys() & dataset.variables.keys():
        dataset[name].attrs["units"] = problem.units[name]
    return dataset


def _require_package(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise PdesymError(f"this needs the package {package}; install it with: pip install 'pdesym[{extra}]'")


def _on_grid(solution: Run, grid: Grid, mode: int) -> Values:
    return {name: values.reshape(grid.shape) for name, values in fields_at(solution, grid.points(), mode).items()}


def _csv(solution: Run, path: Path, grid: GridLike, mode: int) -> None:
    axes = make_grid(solution.problem, grid)
    points = axes.points()
    values = fields_at(solution, points, mode)
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        write_columns(stream, [*axes.axes, *values], [*points.T, *values.values()])


def _npz(solution: Run, path: Path, grid: GridLike, mode: int) -> None:
    axes = make_grid(solution.problem, grid)
    # np.savez takes the names as keywords, and so would mistake a field named `file` for its own argument.
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in (axes.axes | _on_grid(solution, axes, mode)).items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array)


def _netcdf(solution: Run, path: Path, grid: GridLike, mode: int) -> None:
    dataset = to_xarray(solution, grid, mode)
    with replacing(path) as partial:
        dataset.to_netcdf(partial)


def _vtu(solution: Run, path: Path, grid: GridLike, mode: int) -> None:
    from pdesym.results import vtk

    vtk.write_frame(solution, path, make_grid(solution.problem, grid), mode)


def _frames_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_frames")


def _pvd(solution: Run, path: Path, grid: GridLike, mode: int) -> None:
    from pdesym.results import vtk

    vtk.write_series(solution, path, _frames_folder(path), make_grid(solution.problem, grid), mode)


def _onnx(solution: Run, path: Path, grid: GridLike, mode: int) -> None:
    if grid is not None:
        raise PdesymError("an ONNX file holds the network itself, which takes any points; leave out the grid")
    _require_package("onnx", "onnx")
    from pdesym.results.onnx_graph import to_onnx

    with replacing(path) as partial:
        partial.write_bytes(to_onnx(solution.problem, solution.model(mode)).SerializeToString())


WRITERS: dict[str, Writer] = {".csv": _csv, ".npz": _npz, ".nc": _netcdf, ".vtu": _vtu, ".pvd": _pvd, ".onnx": _onnx}
