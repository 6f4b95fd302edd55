"""Whether an image's mirror image has the same class, as for animals and not for digits."""

import numpy as np

from keras_softtree.data.dataset import Split

_ROWS, _FOLDS = 4000, 4
_SIDE, _CELLS, _DIRECTIONS = 32, 2, 8
_MOST_LOSS = 0.1
_STANDARD_ERRORS = 3


def is_mirror_symmetric(split: Split) -> bool:
    """Whether a quick classifier, which has seen no mirror images, does as well on them.

    It is asked class by class, since a few arrows among many road signs are reason enough not to
    flip. It must also beat chance, or it shows nothing.
    """
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import KFold

    sample = split.sample(_ROWS)
    labels, sizes = sample.targets, np.bincount(sample.targets)
    if len(labels) < 2 * _FOLDS:
        return False
    plain, mirrored = (
        np.concatenate([_edges(images[:, :, ::step]) for images, _ in sample.batches()])
        for step in (1, -1)
    )
    spread = np.r_[plain, mirrored].std(axis=0) + 1e-6
    right = np.zeros((2, len(labels)))
    for rest, held in KFold(_FOLDS, shuffle=True, random_state=0).split(labels):
        model = RidgeClassifier(alpha=100, class_weight="balanced")
        model.fit(plain[rest] / spread, labels[rest])
        right[:, held] = [
            model.predict(x[held] / spread) == labels[held] for x in (plain, mirrored)
        ]

    hits, lost, changed = (
        np.bincount(labels, rows) for rows in (right[0], right[0] - right[1], right[0] != right[1])
    )
    harmed = (lost > _MOST_LOSS * hits) & (lost > _STANDARD_ERRORS * np.sqrt(changed))
    harmed_overall = lost.sum() > max(_MOST_LOSS * hits.sum(), 2 * np.sqrt(changed.sum()))
    recalls, chance = hits[sizes > 0] / sizes[sizes > 0], 1 / np.count_nonzero(sizes)
    noise = np.sqrt(np.mean(chance * (1 - chance) / sizes[sizes > 0]) * chance)
    learnt = recalls.mean() > chance + _STANDARD_ERRORS * noise
    return bool(learnt and not harmed_overall and not harmed.any())


def _edges(images: np.ndarray) -> np.ndarray:
    """For each quarter of each image: its mean colour, and its edges in each direction."""
    steps = [max(1, side // _SIDE) for side in images.shape[1:3]]
    images = images[:, :: steps[0], :: steps[1]]
    down, across = np.gradient(images.mean(axis=3), axis=(1, 2))
    angles = np.arange(_DIRECTIONS, dtype=np.float32) * (2 * np.pi / _DIRECTIONS)
    edges = np.maximum(down[..., None] * np.sin(angles) + across[..., None] * np.cos(angles), 0)
    maps = np.concatenate([images, edges], axis=3)
    cells = [
        cell.mean(axis=(1, 2))
        for band in np.array_split(maps, _CELLS, axis=1)
        for cell in np.array_split(band, _CELLS, axis=2)
    ]
    return np.concatenate(cells, axis=1)
