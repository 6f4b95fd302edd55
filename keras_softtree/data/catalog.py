"""Image classification sets from TensorFlow Datasets, by name."""

import difflib
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from PIL import Image

from keras_softtree.data import pictures
from keras_softtree.data.schema import Schema
from keras_softtree.data.source import Labels, Part, as_path
from keras_softtree.data.store import rows_per_chunk
from keras_softtree.errors import InputError, listing
from keras_softtree.runtime import grow_gpu_memory

_SIZE_SAMPLE = 500
_NAME = re.compile(r"[a-zA-Z]\w*(/[\w.-]+)?(:[\d*]+\.[\d*]+\.[\d*]+)?", re.ASCII)


def open_source(data: Any, labelled: bool) -> "CatalogSet | None":
    return CatalogSet(data, labelled) if could_be_a_name(data) else None


def could_be_a_name(data: Any) -> bool:
    if not isinstance(data, str) or (path := as_path(data)) is None or path.exists():
        return False
    return bool(_NAME.fullmatch(data)) and path.suffix.lower() not in {".npz", *pictures.SUFFIXES}


class CatalogSet:
    is_pictures = True

    def __init__(self, name: str, labelled: bool) -> None:
        import tensorflow_datasets as tfds

        self.title, self._builder, self._labelled = name, find_builder(name), labelled
        grow_gpu_memory()
        info = self._builder.info
        self._image_key, self._label_key = _feature_keys(name, info)
        try:
            with redirect_stdout(sys.stderr):
                config = tfds.download.DownloadConfig(try_download_gcs=False)
                self._builder.download_and_prepare(download_config=config)
        except Exception as error:  # Each set's own code raises what it likes.
            raise InputError(f"TFDS could not download and prepare '{name}': {error}") from error
        splits = self._builder.info.splits
        known = ("train", "validation", "test")
        self.parts = {part: part for part in known if part in splits and self._has_labels(part)}
        if "validation" in self.parts and "test" not in self.parts:  # As with ImageNet.
            self.parts["test"] = self.parts.pop("validation")
        if not self.parts:
            raise InputError(
                f"The TFDS set '{name}' has no labelled train, validation or test split. "
                f"It has: {listing(splits)}."
            )

    def natural_shape(self, largest: tuple[int, int] | None) -> tuple[int, ...]:
        sample = self._examples("train").take(_SIZE_SAMPLE).as_numpy_iterator()
        return pictures.natural_shape([image.shape for image, _ in sample], largest)

    def read(self, part: str, schema: Schema) -> Part:
        shape = schema.input_shape
        features, split = self._builder.info.features, self.parts[part]
        count = self._builder.info.splits[split].num_examples
        exact = tuple(features[self._image_key].shape) == shape
        labels = []

        def chunks() -> Iterator[np.ndarray]:
            examples = (
                self._examples(split).take(count).batch(rows_per_chunk(shape) if exact else 1)
            )
            for images, batch_labels in examples.as_numpy_iterator():
                labels.append(batch_labels)
                yield images if exact else _fit(images[0], shape)[None]

        store = pictures.store_pictures(chunks(), count, schema)
        names = features[self._label_key].names
        return Part(store, Labels(np.concatenate(labels), names) if self._labelled else None)

    def _examples(self, part: str) -> Any:
        import tensorflow_datasets as tfds

        config = tfds.ReadConfig(try_autocache=False)
        examples = self._builder.as_dataset(split=part, shuffle_files=False, read_config=config)
        image_key, label_key = self._image_key, self._label_key
        return examples.map(lambda example: (example[image_key], example[label_key]))

    def _has_labels(self, part: str) -> bool:
        # Sets from competitions give their test split the label -1.
        return any(label >= 0 for _, label in self._examples(part).take(1).as_numpy_iterator())


def _fit(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return pictures.fit(Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image), shape)


def find_builder(name: str) -> Any:
    import tensorflow_datasets as tfds

    try:
        return tfds.builder(name, try_gcs=False)
    except tfds.core.DatasetNotFoundError as error:
        known = tfds.list_builders(with_community_datasets=False)
        near = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        hint = f" Did you mean '{near[0]}'?" if near else ""
        raise InputError(f"'{name}' is not a file, a folder or a TFDS set.{hint}") from error
    except (ValueError, AssertionError) as error:
        raise InputError(f"TFDS cannot open '{name}': {error}") from error


def _feature_keys(name: str, info: Any) -> tuple[str, str]:
    import tensorflow_datasets as tfds

    features = info.features
    keys = []
    for kind in (tfds.features.Image, tfds.features.ClassLabel):
        found = [key for key, feature in features.items() if isinstance(feature, kind)]
        preferred = [k for k in found if k in (*(info.supervised_keys or ()), "image", "label")]
        keys.append((preferred or found or [None])[0])
    image, label = keys
    if image is None or label is None or features[image].np_dtype != np.uint8:
        raise InputError(
            f"The TFDS set '{name}' is not for image classification: it needs an 8-bit image and "
            f"a class label. Its features are: {listing(features.keys())}."
        )
    return image, label
