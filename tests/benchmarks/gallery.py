"""Solve the gallery's problems, draw docs/images/gallery, and print the page's table."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from tables import figure, markdown

import pdesym

IMAGES = Path(__file__).parents[2] / "docs/images/gallery"
WIDTH = 900
OPTIONS = {
    "heat_sink": ("", "--view=-35,-20"),
    "lifting_lug": ("--tol 1e-2", "--expr 'mises(stress)' --view=-60,25"),
    "tuning_fork": ("--modes 2", "--mode 1 --expr 'mises(stress)' --deform d --scale 2e-5"),
    "electromagnet": ("", "--expr 'B = sqrt(A_x^2 + A_y^2)' --streamlines '[A_y, -A_x]'"),
    "silencer": ("", "--expr 'abs(p)'"),
    "cooled_block": ("", "--field Tf --grid x=0.005:0.03 --streamlines vel"),
    "cavity": ("", "--field speed"),
    "convection": ("", "--field T --grid t=20 --streamlines vel"),
    "quenched_bar": ("", "--cut '[0, 0], [0.02, 0]' --grid 't=[2,10,30,60]'"),
    "freezing_lake": ("", "--field T"),
    "sod": ("--tol 1e-2", "--grid t=0.2 --field rho"),
    "hidden_source": ("", "--field q"),
}
"""Of `solve` and of `plot`."""


def row(name, folder):
    solving, plotting = OPTIONS[name]
    for command in (
        f"examples {name}",
        f"solve {name}.pde --no-pictures {solving}",
        f"plot {name}.run a.png --overwrite {plotting}",
    ):
        subprocess.run([sys.executable, "-m", "pdesym", *shlex.split(command)], cwd=folder, check=True, stdout=2)
    image = Image.open(folder / "a.png").convert("RGB")
    image.thumbnail((WIDTH, WIDTH), Image.LANCZOS)
    image.save(IMAGES / f"{name}.webp", quality=85)
    summary = pdesym.load_run(folder / f"{name}.run").summary
    options = [f"`{text}`" if text else "" for text in (solving, plotting)]
    return [f"`{name}`", summary.method, figure(summary.seconds), f"{summary.estimated_error:.0e}", *options]


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row(name, Path(scratch)) for name in sys.argv[1:] or OPTIONS]
    print(markdown(["example", "method", "seconds", "estimate", "options of `solve`", "options of `plot`"], rows))
