"""No command loses a user's file, or an old result before the new one is whole."""

import csv
import errno
import io
import resource
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

from keras_softtree import InputError, files
from keras_softtree.comparison import compare
from keras_softtree.export import export
from keras_softtree.inference import evaluate
from keras_softtree.runs import Run
from keras_softtree.search import tune
from keras_softtree.trainers import checkpoint
from keras_softtree.training import Settings, train
from tests.helpers import assert_one_message, assert_same_weights, softtree, stripes

DATA = stripes()
TINY = Settings(backbone="none", depth=2, epochs=3)
DEEPER = replace(TINY, depth=3)


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
        if path.name != ".lock"
    }


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return lambda: all((folder / name).read_text() == "mine" for name in names)


@contextmanager
def no_room_for(size):
    """Writes past this many bytes of a file fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(DATA, tmp_path_factory.mktemp("old"), TINY, tensorboard=True).path


@pytest.fixture(scope="module")
def deeper(tmp_path_factory):
    return train(DATA, tmp_path_factory.mktemp("new"), DEEPER)


@pytest.fixture
def old(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_an_overwrite_that_diverges_leaves_the_old_run(old, finished):
    with pytest.raises(InputError, match="NaN"):
        train(DATA, old, replace(TINY, learning_rate=1e30), overwrite=True)
    assert contents(old) == contents(finished)


def test_a_stopped_overwrite_leaves_the_old_run_and_resumes(old, finished, deeper, monkeypatch):
    def save_then_stop(*arguments, save=checkpoint.save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", save_then_stop)
        with pytest.raises(KeyboardInterrupt):
            train(DATA, old, DEEPER, overwrite=True)
    assert contents(old).items() > contents(finished).items()
    assert_same_weights(
        train(DATA, old, Settings(backbone="none"), resume=True).model, deeper.model
    )
    assert contents(old).keys() - {"tensorboard"} == contents(deeper.path).keys()


@pytest.mark.parametrize("moved", [0, 1, 4])
def test_a_swap_that_is_cut_short_shows_no_mixed_run_and_is_completed(
    moved, old, deeper, monkeypatch
):
    calls = iter(range(9))

    def publish(draft, target, publish=files.publish):
        if target.parent == old and next(calls) == moved:
            raise KeyboardInterrupt
        publish(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(files, "publish", publish)
        with pytest.raises(KeyboardInterrupt):
            train(DATA, old, DEEPER, overwrite=True)
    assert not Run(old).finished
    resumed = train(DATA, old, DEEPER, resume=True)
    assert resumed.metrics["validation"] == deeper.metrics["validation"]
    assert_same_weights(resumed.model, deeper.model)


def test_overwrite_replaces_only_our_own_files(old):
    logs = set(old.glob("tensorboard/*"))
    kept = put(
        old,
        *("report.html", "checkpoint.npz", ".partial-thoughts/a.txt"),
        *("tensorboard/notes.txt", "tensorboard/events.out.tfevents.1.mine.v2"),
    )
    assert train(DATA, old, DEEPER, overwrite=True, tensorboard=True).settings["depth"] == 3
    assert kept()
    assert len(logs) == len(set(old.glob("tensorboard/*.softtree")) - logs) == TINY.epochs
    assert not any(path.exists() for path in logs)


def test_a_users_file_is_not_taken_for_our_lock(tmp_path):
    kept = put(tmp_path, ".lock")
    with pytest.raises(InputError, match="left alone"):
        train(DATA, tmp_path, TINY)
    assert kept()


def test_a_resumed_search_keeps_what_users_put_beside_its_best_run(tmp_path):
    arguments = (DATA, tmp_path, replace(TINY, keep_probability=1, depth=None), {"depth": [2, 3]})
    tune(*arguments, max_trials=1)
    kept = put(tmp_path, "best/report.html", "best/models/1/notes.txt", "notes.txt")
    search = tune(*arguments, max_trials=2, resume=True)
    assert search.best.settings["depth"] == search.trials[0]["depth"]
    assert kept()
    (tmp_path / "best" / "run.json").unlink()  # Now it is a folder of the user's own.
    with pytest.raises(InputError, match="holds other files"):
        tune(*arguments, max_trials=2, resume=True)


def test_a_comparison_takes_no_more_heads_on_other_data(tmp_path):
    compare(DATA, tmp_path, Settings(depth=2), heads=["cart"])
    before = contents(tmp_path)
    with pytest.raises(InputError, match="the data differs"):
        compare(stripes(seed=1), tmp_path, Settings(epochs=1), heads=["mlp"], resume=True)
    assert contents(tmp_path) == before


def test_a_single_file_replaces_only_one_of_ours(digits_run, tmp_path):
    kept = put(tmp_path, "index.html", "theirs.tflite", "paper/table2.md")
    (tmp_path / "paper/reproduction.json").write_text('{"format_version": 1}')
    explain = ["explain", digits_run.path, "digits", "--out"]
    lite = ["export", digits_run.path, "--format", "tflite", "--overwrite", "--out"]
    for command in (
        [*explain, tmp_path / "index.html"],
        [*lite, tmp_path / "theirs.tflite"],
        [*lite, digits_run.path / "model.keras"],
        ["reproduce", 2, "--out", tmp_path / "paper"],
    ):
        assert_one_message(softtree(*command), "left alone")
    assert kept()
    for command in ([*explain, tmp_path / "ours.html"], [*lite, tmp_path / "ours.tflite"]):
        assert softtree(*command).exit_code == 0
        first = command[-1].stat().st_ino
        assert softtree(*command).exit_code == 0
        assert command[-1].stat().st_ino != first


def test_brackets_and_wildcards_in_a_path_are_plain_text(tmp_path):
    folder = tmp_path / "models [2027] *?"
    run = train(DATA, folder / "run", TINY, tensorboard=True)
    wanted = evaluate(run, DATA, all_rows=True)["cross_entropy"]
    for path in (export(run, folder / "m").path, export(run, folder / "m.tflite", "tflite").path):
        assert evaluate(path, DATA)["cross_entropy"] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    "command",
    [
        ["train", "--out", "run", "--overwrite", "--epochs", 1, "--backbone", "none"],
        ["explain", "run", "digits", "--out", "report.html"],
        ["prune", "run", "digits", "--out", "empty", "--tolerance", 50],
        ["export", "run", "--format", "savedmodel", "--out", "served"],
        ["export", "run", "--format", "tflite", "--out", "m.tflite"],
    ],
    ids=lambda command: f"{command[0]} {command[3]}",
)
def test_a_full_disk_is_one_message_and_changes_nothing(command, digits_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(digits_run.path, "run")
    (tmp_path / "empty").mkdir()
    before = contents(tmp_path)
    with no_room_for(20_000):
        result = softtree(*command)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith(
        f"Error: [Errno {errno.EFBIG}] File too large: "
    )
    assert contents(tmp_path) == before


def test_signed_amounts_stay_numbers_in_a_spreadsheet_and_formulas_stay_text():
    amounts, formulas = ["-$5", "-1,5", "+2e3", "-7%"], ["-1+1", "-$A1", "-5%*2", "+1,A1", "=1"]
    files.print_csv([{"cell": cell} for cell in amounts + formulas], stream := io.StringIO())
    written = [cell for (cell,) in csv.reader(stream.getvalue().splitlines())]
    assert written[1:] == amounts + [f"'{cell}" for cell in formulas]
