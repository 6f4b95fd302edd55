import numpy as np
import pytest
import tensorflow_datasets as tfds

from keras_softtree import InputError
from keras_softtree.data import load_dataset, load_split
from keras_softtree.reproduction import reproduce
from keras_softtree.runs import Run
from keras_softtree.training import Settings, train
from tests.helpers import stripes


class ToyPhotos(tfds.core.GeneratorBasedBuilder):
    """Mixed sizes, and a test split with no labels, as competitions have."""

    VERSION = tfds.core.Version("1.0.0")
    CLASSES = 3

    def _info(self):
        features = {
            "photo": tfds.features.Image(shape=(None, None, 3)),
            "kind": tfds.features.ClassLabel(names=[f"n{i}" for i in range(self.CLASSES)]),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        sizes = {"train": 30, "validation": 9, "test": 4}
        return {name: self._generate_examples(name, rows) for name, rows in sizes.items()}

    def _generate_examples(self, split, rows):
        data = stripes(rows)
        for key, (image, label) in enumerate(zip(*data.values(), strict=True)):
            photo = np.dstack([image.repeat(1 + (key == 0), axis=0)] * 3)
            yield key, {"photo": photo, "kind": -1 if split == "test" else label}


class ToyThousand(ToyPhotos):
    CLASSES = 1000


class ToyText(ToyPhotos):
    def _info(self):
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict({"t": np.str_})
        )


@pytest.fixture(autouse=True)
def _private_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def test_a_set_is_prepared_and_read_with_labels_beside_their_images(capsys):
    dataset = load_dataset("toy_photos")
    assert dataset.schema.input_shape == (8, 8, 3)
    assert dataset.schema.class_names == ("n0", "n1", "n2")
    assert (len(dataset.train), dataset.validation, len(dataset.test)) == (30, None, 9)
    brightest_row = dataset.train.inputs().mean(axis=(2, 3)).argmax(axis=1)
    assert (brightest_row == 2 * dataset.train.targets).all()
    assert len(load_split("toy_photos", dataset.schema)) == 9
    assert capsys.readouterr().out == ""


def test_a_thousand_classes_train_as_the_paper_trains_imagenet(tmp_path):
    settings = Settings(recipe="paper", backbone="none", depth=2, epochs=1)
    run = train("toy_thousand", tmp_path / "run", settings)
    assert run.model.output_shape == (None, 1000)
    assert "validation" not in run.metrics
    assert run.metrics["test"]["top5_error_percent"] <= run.metrics["test"]["error_percent"]


def test_table_five_runs_on_mock_imagenet32(tmp_path, monkeypatch):
    # The real builder and features. TFDS mocks the examples, but not the list of splits.
    splits = [tfds.core.SplitInfo(name, [12], 0) for name in ("train", "validation")]
    monkeypatch.setattr(tfds.core.DatasetInfo, "splits", tfds.core.SplitDict(splits))
    with tfds.testing.mock_data(num_examples=12, policy=tfds.testing.MockPolicy.USE_CODE):
        rows = reproduce(
            5, tmp_path / "out", only=["WRN-28-1", "SDT-L5"], recipe="paper", epochs=1
        ).rows
    (row,) = (row for row in rows if row["runs"])
    assert (row["paper_error"], row["paper_top5_error"], len(rows)) == (66.86, 41.91, 4)
    run = Run(next((tmp_path / "out").glob("runs/*/*/seed1")))
    assert (run.schema.input_shape, run.model.output_shape) == ((32, 32, 3), (None, 1000))
    assert row["our_top5_error"] == pytest.approx(
        run.metrics["test"]["top5_error_percent"], abs=1e-3
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fashion_mnst", "Did you mean 'fashion_mnist'"),
        ("toy_text", "not for image classification"),
    ],
)
def test_sets_that_cannot_be_used_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(name)
