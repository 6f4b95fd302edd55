"""Where training runs: one device, several, or several machines."""

import json
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from keras_softtree.errors import InputError
from keras_softtree.runtime import require_tensorflow


@dataclass(frozen=True)
class Devices:
    strategy: Any
    has_gpu: bool
    is_chief: bool = True
    workers: int = 1

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    def agree(self, number: int) -> bool:
        """Whether every worker passed the same number. Each waits here for the others."""
        if self.workers == 1:
            return True
        import tensorflow as tf

        values = self.strategy.run(lambda: tf.constant([number], tf.int64))
        return bool((self.strategy.gather(values, axis=0).numpy() == number).all())


def claim_devices(replicas: int | None) -> None:
    """Set up several devices or a cluster, which is possible only before TensorFlow first runs."""
    if (replicas or 1) > 1 or "TF_CONFIG" in os.environ:
        choose_devices(replicas)


def choose_devices(replicas: int | None) -> Devices:
    """Use the cluster in `TF_CONFIG` if there is one, or else `replicas` devices, or all GPUs."""
    require_tensorflow()
    import tensorflow as tf

    gpus = len(tf.config.get_visible_devices("GPU"))
    if "TF_CONFIG" in os.environ:
        devices = _cluster(gpus > 0)
        if replicas not in (None, devices.replicas):
            raise InputError(
                f"The cluster in TF_CONFIG has {devices.replicas} replicas, not {replicas}."
            )
        return devices
    count = replicas or gpus or 1
    if count == 1:
        return Devices(tf.distribute.get_strategy(), gpus > 0)
    if 0 < gpus < count:
        raise InputError(f"{count} replicas need as many GPUs, and {gpus} can be seen.")
    if not gpus:
        _split_cpu(count)
    return Devices(_mirrored("GPU" if gpus else "CPU", count), gpus > 0)


@cache
def _mirrored(kind: str, count: int) -> Any:
    import tensorflow as tf

    return tf.distribute.MirroredStrategy([f"{kind}:{index}" for index in range(count)])


def _split_cpu(count: int) -> None:
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or ()) >= count:
        return
    try:
        parts = [tf.config.LogicalDeviceConfiguration() for _ in range(count)]
        tf.config.set_logical_device_configuration(cpu, parts)
    except RuntimeError as error:
        raise InputError(
            f"The CPU can be split into {count} replicas only before TensorFlow first runs. Call "
            f"keras_softtree.training.choose_devices({count}) at the start of the program."
        ) from error


@cache
def _cluster(has_gpu: bool) -> Devices:
    import tensorflow as tf

    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, kind, index = config["cluster"], config["task"]["type"], config["task"]["index"]
        cluster[kind][index]
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, LookupError, TypeError, RuntimeError, tf.errors.OpError) as error:
        raise InputError(f"Cannot join the cluster in TF_CONFIG: {error!r}") from error
    is_chief = index == 0 and kind == ("chief" if "chief" in cluster else "worker")
    return Devices(
        strategy, has_gpu, is_chief, len(cluster.get("chief", ())) + len(cluster["worker"])
    )
