import errno
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

from keras_softtree import InputError
from keras_softtree.runs import Run, writing
from keras_softtree.trainers import batches, checkpoint, gradient, learner
from keras_softtree.training import Settings, train
from tests.helpers import SOFTTREE, assert_one_message, assert_same_weights, softtree, stripes

DATA = stripes(200)
SETTINGS = Settings(
    depth=2,
    z_dim=8,
    epochs=3,
    batch_size=8,
    keep_probability=0.5,
    shift=1,
    final_temperature=0.5,
)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return train(DATA, tmp_path_factory.mktemp("whole"), SETTINGS)


def fill_disk_at(patch, number):
    save, calls = np.savez, iter(range(1, 1000))

    def savez(path, *arrays, **named):
        if next(calls) == number:
            path.write_bytes(b"PK half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, *arrays, **named)

    patch.setattr(checkpoint.np, "savez", savez)
    patch.setattr(gradient, "CHECKPOINT_SECONDS", 0)  # Then every second one is within an epoch.


@pytest.mark.parametrize(("failing_write", "step"), [(1, 0), (3, 23), (4, 35)])
def test_a_full_disk_resumes_exactly(uninterrupted, failing_write, step, tmp_path, capsys):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        fill_disk_at(patch, failing_write)
        train(DATA, tmp_path, SETTINGS)
    run = train(DATA, tmp_path, SETTINGS, resume=True)
    assert (f"from step {step}." in capsys.readouterr().err) == (step > 0)
    assert_same_weights(run.model, uninterrupted.model)
    assert [row["loss"] for row in run.history] == [row["loss"] for row in uninterrupted.history]


def test_a_loop_under_xla_takes_the_same_steps_and_resumes_exactly(tmp_path, monkeypatch):
    settings = Settings(backbone="none", depth=2, dropout=0, epochs=2, batch_size=8)
    plain = train(DATA, tmp_path / "plain", settings)
    monkeypatch.setattr(learner, "_FEWEST_XLA_STEPS", 0)
    monkeypatch.setattr(batches, "_RAW_BLOCK_STEPS", 5)  # The last of an epoch's blocks is short.
    whole = train(DATA, tmp_path / "whole", settings)
    assert_same_weights(whole.model, plain.model, 1e-3)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        fill_disk_at(patch, 3)
        train(DATA, tmp_path / "cut", settings)
    assert_same_weights(train(DATA, tmp_path / "cut", settings, resume=True).model, whole.model)


def test_two_replicas_resume_exactly(tmp_path):
    settings = replace(SETTINGS, replicas=2, epochs=1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        fill_disk_at(patch, 2)
        train(DATA, tmp_path / "a", settings)
    resumed = train(DATA, tmp_path / "a", settings, resume=True)
    assert_same_weights(resumed.model, train(DATA, tmp_path / "b", settings).model)


def heed_ctrl_c():
    """A shell's background jobs ignore SIGINT, and so would their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_killed_processes_resume_to_the_same_weights(tmp_path):
    np.savez(data := tmp_path / "data.npz", **DATA)
    options = ["--depth", "2", "--z-dim", "8", "--epochs", "40", "--keep-probability", "0.5"]
    out = tmp_path / "run"
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        command = [*SOFTTREE, "train", data, "--out", out, "--resume", *options]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
        ) as process:
            epochs = (line for line in process.stderr if line.startswith("Epoch"))
            next(epochs), next(epochs)
            time.sleep(0.003)  # The checkpoint is written just after that line.
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode != 0
        assert not Run(out).finished
    assert "from step" in softtree("train", data, "--out", out, "--resume").stderr
    softtree("train", data, "--out", tmp_path / "whole", *options)
    assert_same_weights(Run(out).model, Run(tmp_path / "whole").model, 1e-5)
    assert not list(out.glob(".partial*"))


def test_other_data_or_settings_are_refused(uninterrupted):
    pixels = DATA["x_train"].copy()
    pixels[5, 5, 5] += 1
    with pytest.raises(InputError, match="the data differs"):
        train({**DATA, "x_train": pixels}, uninterrupted.path, SETTINGS, resume=True)
    with pytest.raises(InputError, match="epochs was 3 and is now 4"):
        train(DATA, uninterrupted.path, replace(SETTINGS, epochs=4), resume=True)
    assert train(DATA, uninterrupted.path, SETTINGS, resume=True).metrics == uninterrupted.metrics


def test_a_damaged_checkpoint_is_named(uninterrupted, tmp_path):
    shutil.copy(uninterrupted.path / "run.json", tmp_path)
    (tmp_path / "checkpoint.npz").write_bytes(b"PK\x03\x04 half")
    with pytest.raises(InputError, match=r"checkpoint\.npz"):
        train(DATA, tmp_path, SETTINGS, resume=True)


def test_a_run_has_one_writer(tmp_path):
    with writing.locked(tmp_path):
        result = softtree("train", "--out", tmp_path, "--backbone", "none")
    assert_one_message(result, "Another process is writing")


def test_a_checkpoint_has_names_and_a_version_and_a_newer_one_is_refused(tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        fill_disk_at(patch, 2)
        train(DATA, tmp_path, SETTINGS)
    with np.load(path := tmp_path / "checkpoint.npz") as stored:
        arrays = dict(stored)
    assert (arrays["version"], arrays["z/kernel:0"].shape) == (2, (96, 8))
    np.savez(path, **arrays | {"version": 3})
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        train(DATA, tmp_path, resume=True)
    del arrays["z/kernel:0"]
    np.savez(path, **arrays)
    with pytest.raises(InputError, match="differs in z/kernel"):
        train(DATA, tmp_path, resume=True)
