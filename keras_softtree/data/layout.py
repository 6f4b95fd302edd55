"""Telling split folders from class folders. A folder that could be either is an error."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from keras_softtree.data import pictures
from keras_softtree.errors import InputError, listing
from keras_softtree.files import printable_path
from keras_softtree.progress import note

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# As in "train", "Training Set", "test_images", "seg_train" and "val2017".
_SPLIT_NAME = re.compile(
    rf"(?:.*[ _.-])?({'|'.join(_SPLITS)})[ _.-]*(?:set|data|data[ _-]?set|images|imgs?|split)?"
    r"[ _.-]*\d*"
)
_ADVICE = "Lay the images out as train/CLASS/, with val/CLASS/ and test/CLASS/ if you have them."


def find_splits(root: Path) -> dict[str, Path]:
    """The folder that holds the class folders of each split. Data with no splits is all "train"."""
    folders = _image_folders(root)
    named = {folder: split for folder in folders if (split := _split_of(folder))}
    # One class may be called "train" or "valid", but then it has images of its own.
    if len(set(named.values())) < 2 and all(map(_has_own_images, named)):
        _check_classes(root, folders)
        return _checked({"train": root})

    if others := [folder.name for folder in folders if folder not in named]:
        raise InputError(
            f"{root} has split folders ({listing(f.name for f in named)}), and others that are "
            f"not plainly a split or a class: {listing(others)}. {_ADVICE}"
        )
    splits: dict[str, Path] = {}
    for folder, split in named.items():
        if split in splits:
            raise InputError(
                f"Both {splits[split].name} and {folder.name} in {root} look like the {split} "
                "split. Merge them, or move one away."
            )
        splits[split] = folder
    splits = {split: _unwrapped(folder) for split, folder in splits.items()}
    if unlabelled := [split for split, folder in splits.items() if not _image_folders(folder)]:
        names = listing(splits[split] for split in unlabelled)
        if "train" in unlabelled or len(unlabelled) == len(splits):
            raise InputError(
                f"These look like splits, but have no class folders: {names}. {_ADVICE}"
            )
        note(f"Leaving out splits that have no class folders, and so no labels: {names}.")
    return _checked({split: folder for split, folder in splits.items() if split not in unlabelled})


def spelling(path: Path) -> str:
    # macOS stores accents as separate characters, and other systems do not.
    return unicodedata.normalize("NFC", printable_path(path.name))


def entries(folder: Path, folders_only: bool = False) -> list[Path]:
    junk = ("__MACOSX", "@eaDir")
    with os.scandir(folder) as scan:
        names = [entry.name for entry in scan if not folders_only or entry.is_dir()]
    visible = (folder / name for name in names if not name.startswith(".") and name not in junk)
    return sorted(visible, key=spelling)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in pictures.SUFFIXES and not path.is_dir()


def images_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    real = folder.resolve()
    if real in above:  # A link back to a parent.
        return
    for entry in entries(folder):
        if entry.is_dir():
            yield from images_under(entry, above | {real})
        elif is_image(entry):
            yield str(entry)


def _split_of(folder: Path) -> str | None:
    match = _SPLIT_NAME.fullmatch(folder.name.strip().casefold())
    return _SPLITS[match[1]] if match else None


def _image_folders(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """The folders in `folder` that have an image at any depth."""
    above |= {folder.resolve()}
    return [
        inner
        for inner in entries(folder, folders_only=True)
        if inner.resolve() not in above and (_has_own_images(inner) or _image_folders(inner, above))
    ]


def _has_own_images(folder: Path) -> bool:
    with os.scandir(folder) as scan:  # Unsorted, so that a large folder costs no more.
        return any(not entry.name.startswith(".") and is_image(Path(entry)) for entry in scan)


def _unwrapped(folder: Path) -> Path:
    """Archives often unpack as `training_set/training_set/`."""
    inner = _image_folders(folder)
    return (
        _unwrapped(inner[0])
        if len(inner) == 1 and _split_of(inner[0]) == _split_of(folder)
        else folder
    )


def _check_classes(root: Path, folders: list[Path]) -> None:
    """Refuse folders whose own folders repeat each other's names, as the classes of splits do."""
    inner = {f: {spelling(e).casefold() for e in _image_folders(f)} for f in folders}
    outer = {spelling(folder).casefold() for folder in folders}
    counts = Counter(name for names in inner.values() for name in names)
    unclear = [
        folder.name
        for folder, names in inner.items()
        if (names - {spelling(folder).casefold()}) & outer
        or (len(names) > 1 and any(counts[name] > 1 for name in names))
    ]
    if unclear:
        raise InputError(
            f"These folders in {root} could be classes or splits, since the folders in them have "
            f"the same names as others: {listing(unclear)}. {_ADVICE}"
        )


def _checked(splits: dict[str, Path]) -> dict[str, Path]:
    """Refuse a class folder with splits in it, whose test images would be trained on."""
    for folder in (folder for root in splits.values() for folder in _image_folders(root)):
        inner = [entry for entry in _image_folders(folder) if _split_of(entry)]
        if len(set(map(_split_of, inner))) > 1:
            raise InputError(
                f"{folder} is in the place of a class, but holds splits: "
                f"{listing(entry.name for entry in inner)}. {_ADVICE}"
            )
    return splits
