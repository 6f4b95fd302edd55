"""`make test-cluster`: training and searching across processes, in a network of their own."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from keras_softtree.runs import Run
from keras_softtree.search import Search
from tests.helpers import SOFTTREE, softtree


@pytest.fixture(autouse=True)
def _only_loopback():
    routes = subprocess.run(["ip", "route"], capture_output=True, text=True, check=True).stdout
    assert routes == "", "Run this through `make test-cluster`."


def together(arguments, environments, folder):
    with ExitStack() as stack:
        processes = []
        for number, extra in enumerate(environments):
            log = stack.enter_context((folder / f"{number}.log").open("w"))
            command, environment = [*SOFTTREE, *map(str, arguments)], {**os.environ, **extra}
            processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
            stack.enter_context(processes[-1])
            stack.callback(processes[-1].kill)
        codes = [process.wait(timeout=400) for process in processes]
    logs = [(folder / f"{number}.log").read_text() for number in range(len(codes))]
    assert not any(codes), logs
    return logs


def test_two_workers_train_as_well_as_one_process(tmp_path):
    cluster = {"worker": ["127.0.0.1:20001", "127.0.0.1:20002"]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    options = ["train", "--epochs", 15, "--keep-probability", 0.8, "--out"]
    together(
        [*options, tmp_path / "two"], [{"TF_CONFIG": json.dumps(c)} for c in configs], tmp_path
    )
    softtree(*options, tmp_path / "one")
    one, two = (Run(tmp_path / name).metrics["test"]["error_percent"] for name in ("one", "two"))
    print(f"Test error: one process {one:.2f}%, two workers {two:.2f}%")
    assert Run(tmp_path / "two").settings["replicas"] == 2
    assert two <= min(one + 1, 4)


def test_a_chief_and_a_worker_that_are_started_apart_finish_one_search(tmp_path):
    oracle = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": "20003"}
    options = [
        "tune",
        "--backbone",
        "none",
        "--epochs",
        1,
        "--max-trials",
        2,
        "--out",
        tmp_path / "s",
    ]
    roles = [{**oracle, "KERASTUNER_TUNER_ID": name} for name in ("chief", "tuner0")]
    chief, worker = together(options, roles, tmp_path)
    assert (chief.count("Trial "), worker.count("Trial ")) == (0, 2)
    assert Search(tmp_path / "s").best.finished
