"""A convolutional net that learns small images in a few epochs.

Its whitened first layer, its identity start and its pooling before batch norm are ideas from
Keller Jordan, "94% on CIFAR-10 in 3.29 Seconds on a Single GPU" (2024).
"""

import keras
import numpy as np
from keras import layers, ops

from keras_softtree.layers.tensors import Tensor
from keras_softtree.models.backbones import check_images, project

_GREY_WIDTHS, _COLOUR_WIDTHS = (32, 96, 160), (48, 128, 256)
_LARGEST_FULL_SIDE = 48
_LOGIT_SCALE = 0.25


def fast_backbone(
    images: Tensor,
    z_dim: int = 0,
    *,
    sample: np.ndarray,
    dropout: float = 0.0,
    synchronized: bool = False,
) -> Tensor:
    """Fixed whitening filters, blocks that each halve the sides, a global max-pool, and then z.

    Args:
        images: `(batch, height, width, channels)`, at least 4 pixels a side. Their size decides
            the number of blocks.
        z_dim: Size of a linear projection at the end, or 0 for none.
        sample: Some hundreds of training images, scaled as `images` are, to fit the filters on.
        dropout: Share of features dropped before the projection.
        synchronized: Share batch statistics between replicas.
    """
    check_images(images, "fast")
    filters = whitening_filters(sample)
    stride = 2 if min(images.shape[1:3]) > _LARGEST_FULL_SIDE else 1
    whiten = layers.Conv2D(
        filters.shape[-1], 2, stride, use_bias=False, trainable=False, name="whitening"
    )
    features = layers.ReLU()(whiten(images))
    whiten.set_weights([filters])
    for width in block_widths(max(features.shape[1:3]), images.shape[3]):
        pool = tuple(min(2, side) for side in features.shape[1:3])
        features = _activate(layers.MaxPooling2D(pool)(_convolve(features, width)), synchronized)
        features = _activate(_convolve(features, width), synchronized)
    pooled = layers.Rescaling(_LOGIT_SCALE)(layers.GlobalMaxPooling2D()(features))
    return project(pooled, z_dim, dropout)


def block_widths(side: int, channels: int) -> list[int]:
    """Blocks are added until the longer side is under six. Any beyond three are narrow, and first.

    >>> block_widths(7, 1), block_widths(27, 1), block_widths(48, 3)
    ([96], [32, 96, 160], [24, 48, 128, 256])
    """
    widths = _GREY_WIDTHS if channels == 1 else _COLOUR_WIDTHS
    count = max(1, (side // 3).bit_length() - 1)
    return [widths[0] // 2] * (count - 3) + list(widths[1:2] if count == 1 else widths[-count:])


def whitening_filters(images: np.ndarray) -> np.ndarray:
    """2x2 filters with uncorrelated outputs of unit variance, and then their negatives.

    With both signs, the ReLU that follows loses nothing.
    """
    channels = images.shape[-1]
    windows = np.lib.stride_tricks.sliding_window_view(images, (2, 2, channels), axis=(1, 2, 3))
    patches = windows.reshape(-1, 4 * channels).astype(np.float64)
    variances, directions = np.linalg.eigh(patches.T @ patches / len(patches))
    filters = directions / np.sqrt(variances + 5e-4)  # Or flat directions would be all noise.
    return np.c_[filters, -filters].reshape(2, 2, channels, -1)


def _convolve(features: Tensor, width: int) -> Tensor:
    """A convolution that starts by passing its inputs on, in as many filters as that takes."""
    start = keras.initializers.VarianceScaling(1 / 3, distribution="uniform")
    layer = layers.Conv2D(width, 3, padding="same", use_bias=False, kernel_initializer=start)
    outputs = layer(features)
    kernel, passed = np.array(ops.convert_to_numpy(layer.kernel)), min(width, features.shape[-1])
    kernel[..., :passed] = 0
    kernel[1, 1, range(passed), range(passed)] = 1
    layer.set_weights([kernel])
    return outputs


def _activate(features: Tensor, synchronized: bool) -> Tensor:
    normalise = layers.BatchNormalization(
        momentum=0.8, epsilon=1e-5, scale=False, synchronized=synchronized
    )
    return layers.ReLU()(normalise(features))
