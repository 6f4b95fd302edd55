import csv
import signal
import subprocess
import time

import numpy as np
import pytest

from keras_softtree.reproduction import reproduce, table_cells
from keras_softtree.reproduction.cells import choose_cells
from keras_softtree.runs import Run
from keras_softtree.training import Settings
from tests.helpers import SOFTTREE, assert_one_message, assert_same_weights, softtree, stripes


def test_every_cell_has_settings_of_its_own():
    tables = [table_cells(number) for number in range(1, 6)]
    assert [len(cells) for cells in tables] == [75, 75, 45, 99, 4]
    for cells in tables:
        assert len({(c.dataset, Settings(**c.settings())) for c in cells}) == len(cells)
        assert len({cell.name for cell in cells}) == len(cells)


@pytest.mark.parametrize(
    ("table", "words", "error", "expected"),
    [
        (
            1,
            "mnist SDT-L1 .25",
            5.04,
            {
                "backbone": "none",
                "depth": 1,
                "leaves": "linear",
                "drop_mode": "dropout",
                "keep_probability": 0.25,
            },
        ),
        (
            3,
            "MNIST sdt-l1 0.00005",
            5.07,
            {"backbone": "none", "depth": 1, "leaves": "linear", "l2": 5e-5, "keep_probability": 1},
        ),
        (
            4,
            "cifar10 MLP-8 z=50",
            8.94,
            {"backbone": "wrn-28-1", "z_dim": 50, "head": "mlp", "hidden_units": 8},
        ),
        (
            4,
            "fashion-mnist SDT-5 z=100",
            9.76,
            {
                "backbone": "conv",
                "z_dim": 100,
                "depth": 5,
                "leaves": "constant",
                "drop_mode": "dropconnect",
                "keep_probability": 0.5,
            },
        ),
        (
            5,
            "Base WRN-28-2",
            56.40,
            {"backbone": "wrn-28-2", "z_dim": 0, "head": "mlp", "hidden_units": 0},
        ),
    ],
)
def test_cells_by_hand(table, words, error, expected):
    (cell,) = choose_cells(table_cells(table), words.split())
    assert (cell.error, cell.settings()) == (error, expected)


@pytest.fixture
def source(tmp_path):
    test = {name.replace("train", "test"): values for name, values in stripes(30, seed=1).items()}
    np.savez(tmp_path / "small.npz", **stripes(), **test)
    return tmp_path / "small.npz"


def test_a_killed_table_goes_on_and_no_cell_runs_twice(source, tmp_path):
    out, cell = tmp_path / "out", "runs/default_40-epochs/mnist_SDT-L3_raw_dropconnect_0.5"
    options = ["--out", out, "--data", f"mnist={source}", "--epochs", 40, "--only", "mnist,SDT-L3"]
    command = ["reproduce", 2, *options, "--only", 0.5, "--seeds", "1,2"]
    with subprocess.Popen([*SOFTTREE, *map(str, command)], stderr=subprocess.DEVNULL) as process:
        while not (out / cell / "seed2/checkpoint.npz").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not Run(out / cell / "seed2").finished
    written = (out / cell / "seed1/model.keras").stat().st_mtime_ns

    result = softtree(*command)
    assert "1 of 2 runs are still to do. They will take about" in result.stderr
    assert result.stdout == (out / "table2.md").read_text()
    assert result.stdout.count("unrun") == 74
    with (out / "table2.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if row["our_error"])
    errors = [Run(out / cell / f"seed{seed}").metrics["test"]["error_percent"] for seed in (1, 2)]
    assert (row["seeds"], float(row["our_error"])) == (
        "1 2",
        pytest.approx(np.mean(errors), abs=1e-3),
    )
    assert (out / "table2.png").stat().st_size > 5000

    shared = softtree("reproduce", 4, *options, "--only", "raw")  # The same cell is in Table 4.
    assert "0 of 1 runs" in shared.stderr
    assert (out / cell / "seed1/model.keras").stat().st_mtime_ns == written
    again = {"only": ["mnist", "SDT-L3", "0.5"], "seeds": [2], "epochs": 40}
    reproduce(2, tmp_path / "whole", data={"mnist": source}, **again)
    assert_same_weights(*(Run(o / cell / "seed2").model for o in (out, tmp_path / "whole")))
    assert_one_message(softtree(*command, "--data", "mnist=digits"), "the data differs")


def test_mistakes_are_named_and_an_estimate_trains_nothing(source, tmp_path, capsys):
    out = tmp_path / "out"
    assert_one_message(softtree("reproduce", 6, "--out", out), "from 1 to 5")
    assert_one_message(
        softtree("reproduce", 1, "--out", out, "--only", "MLP-8"), "no cells for 'MLP-8'"
    )
    assert_one_message(
        softtree("reproduce", 1, "--out", out, "--data", "mnis=digits"), "no set mnis"
    )
    assert not out.exists()
    only = iter(["mnist", "MLP-8", "raw"])
    result = reproduce(4, out, only=only, seeds=[1, 2], data={"mnist": source}, estimate_only=True)
    assert "2 of 2 runs" in capsys.readouterr().err
    assert result.estimated_seconds > 0
    assert not (out / "runs").exists()
