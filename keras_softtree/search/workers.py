"""A parallel search on one machine: Keras Tuner's chief and workers, as child processes."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import tensorflow as tf

from keras_softtree.errors import InputError
from keras_softtree.progress import note
from keras_softtree.search import trials

_LOOPBACK = "127.0.0.1"
LOGS = "logs"


def run_workers(folder: Path, data: str, count: int, replicas: int) -> None:
    """Return when the oracle has no more trials to give."""
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    (folder / LOGS).mkdir(exist_ok=True)
    note(f"Starting a chief on {_LOOPBACK}:{port} and {count} workers. Logs: {folder / LOGS}")

    with ExitStack() as stack:

        def start(name: str, hardware: dict[str, str]) -> subprocess.Popen[bytes]:
            environment = {
                **os.environ,
                **hardware,
                "KERASTUNER_ORACLE_IP": _LOOPBACK,
                "KERASTUNER_ORACLE_PORT": str(port),
                "KERASTUNER_TUNER_ID": name,
                "no_grpc_proxy": _LOOPBACK,
            }
            log = stack.enter_context((folder / LOGS / f"{name}.log").open("ab"))
            command = [sys.executable, "-P", "-m", "keras_softtree.search.child", folder, data]
            child = subprocess.Popen(
                list(map(str, command)),
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        chief = start("chief", {"CUDA_VISIBLE_DEVICES": ""} if replicas == 1 else {})
        workers = [start(f"worker{i}", _hardware(i, count, replicas)) for i in range(count)]
        told = set(trials.ended(folder))
        while chief.poll() is None and any(worker.poll() is None for worker in workers):
            time.sleep(0.2)
            for path, record in trials.ended(folder).items():
                if path not in told:
                    told.add(path)
                    note(trials.describe(record))
            _check(folder, [chief, *workers])
        _check(folder, [chief, *workers])


def _check(folder: Path, children: list[subprocess.Popen[bytes]]) -> None:
    if codes := [child.returncode for child in children if child.poll()]:
        raise InputError(
            f"A process of the search ended with status {codes[0]}. See {folder / LOGS}, and add "
            "`resume=True` to continue."
        )


def _hardware(index: int, count: int, replicas: int) -> dict[str, str]:
    """Give each worker its share of the cores, and its own GPUs while they last."""
    threads = str(max(1, (os.cpu_count() or 1) // count))
    share = {"TF_NUM_INTRAOP_THREADS": threads, "OMP_NUM_THREADS": threads}
    if gpus := len(tf.config.get_visible_devices("GPU")):
        names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        own = [names[(index * replicas + offset) % gpus] for offset in range(replicas)]
        share["CUDA_VISIBLE_DEVICES"] = ",".join(own)
    return share
