"""The notebooks and the scripts run."""

import json
import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "notebook", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem
)
def test_a_notebook_runs_and_is_stored_with_its_figures(notebook):
    matplotlib.use("agg")
    cells = [
        cell for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"
    ]
    names = {}
    for cell in cells:
        exec("".join(cell["source"]), names)
        assert len(pyplot.get_fignums()) == sum(
            "image/png" in out.get("data", {}) for out in cell["outputs"]
        )
        pyplot.close("all")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "scripts" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_tuning_a_penalty_a_column_beats_the_grid(run):
    grid, tuned = (float(line.split()[-2]) for line in run("tune_lasso.py").splitlines()[-2:])
    assert tuned < grid


@pytest.mark.slow
def test_a_search_compiles_its_fit_once(run, compilations):
    with compilations() as names:
        printed = run("bayes_opt.py", "--trials", 12)
    assert float(printed.split()[-1].rstrip("%")) < 4
    assert sum("(propose)" in name for name in names) == 1


@pytest.mark.slow
def test_the_components_of_co2_are_drawn(run, tmp_path):
    assert "period=1" in run("co2_components.py", "--figure", tmp_path / "figure.png")
    assert pyplot.imread(tmp_path / "figure.png").std() > 0


def test_many_gps_from_a_file(run, rng, tmp_path):
    x = rng.uniform(0, 9, (3, 20))
    np.savez(tmp_path / "in.npz", x=x, y=np.sin(x) * [[1], [np.nan], [2]])
    printed = run(
        "fit_many_gps.py", tmp_path / "in.npz", "--batch", 2, "--output", tmp_path / "out.npz"
    )
    assert "[1]: `y` holds NaN" in printed
    assert np.load(tmp_path / "out.npz")["converged"].tolist() == [True, False, True]
