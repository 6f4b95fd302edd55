"""The paper's backbones. Each maps a Keras tensor of images to z, so that models stay flat."""

import keras
from keras import layers

from keras_softtree.errors import InputError
from keras_softtree.layers.tensors import Tensor

_BLOCKS_PER_GROUP = 4


def conv_backbone(
    images: Tensor,
    z_dim: int = 100,
    *,
    batch_norm: bool = True,
    dropout: float = 0.0,
    synchronized: bool = False,
) -> Tensor:
    """3x3 convolutions with 8 and 16 filters, a pool, 16 and 32 filters, a pool, and then z.

    Args:
        images: `(batch, height, width, channels)`, at least 4 pixels a side.
        z_dim: Size of the linear projection at the end.
        batch_norm: Normalise after each pool. The paper does not.
        dropout: Share of features dropped before the projection.
        synchronized: Share batch statistics between replicas.
    """
    check_images(images, "conv")
    features = images
    for filters in (8, 16):
        first = layers.Conv2D(filters, 3, padding="same", kernel_initializer="he_normal")
        second = layers.Conv2D(2 * filters, 3, padding="same", use_bias=not batch_norm)
        # A ReLU gives the same result after the pool as before it, for a quarter of the work.
        features = layers.MaxPooling2D()(second(layers.ReLU()(first(features))))
        features = _activate(features, synchronized) if batch_norm else layers.ReLU()(features)
    return project(layers.Flatten()(features), z_dim, dropout)


def wide_resnet(
    images: Tensor,
    z_dim: int = 100,
    *,
    width: int = 1,
    dropout: float = 0.0,
    synchronized: bool = False,
) -> Tensor:
    """The pre-activation WRN-28-`width` of Zagoruyko and Komodakis, averaged, and then z.

    The other arguments are those of `conv_backbone`.
    """
    check_images(images, f"wrn-28-{width}")
    features = _convolution(16, 3)(images)
    for group, filters in enumerate((16 * width, 32 * width, 64 * width)):
        for block in range(_BLOCKS_PER_GROUP):
            stride = 2 if group > 0 and block == 0 else 1
            features = _residual_block(features, filters, stride, synchronized)
    pooled = layers.GlobalAveragePooling2D()(_activate(features, synchronized))
    return project(pooled, z_dim, dropout)


def project(features: Tensor, z_dim: int, dropout: float = 0.0) -> Tensor:
    """Dropout, then a linear map to z. With `z_dim=0`, the features themselves are z."""
    if dropout:
        features = layers.Dropout(dropout)(features)
    return layers.Dense(z_dim, name="z")(features) if z_dim else features


def _residual_block(inputs: Tensor, filters: int, stride: int, synchronized: bool) -> Tensor:
    activated = _activate(inputs, synchronized)
    same_shape = stride == 1 and inputs.shape[-1] == filters
    shortcut = inputs if same_shape else _convolution(filters, 1, stride)(activated)
    residual = _convolution(filters, 3, stride)(activated)
    residual = _convolution(filters, 3)(_activate(residual, synchronized))
    return layers.Add()([shortcut, residual])


def _convolution(filters: int, size: int, stride: int = 1) -> keras.Layer:
    return layers.Conv2D(
        filters, size, stride, padding="same", use_bias=False, kernel_initializer="he_normal"
    )


def _activate(features: Tensor, synchronized: bool) -> Tensor:
    # Keras's momentum of 0.99 leaves the statistics far behind in a run of a few hundred steps.
    normalise = layers.BatchNormalization(momentum=0.9, synchronized=synchronized)
    return layers.ReLU()(normalise(features))


def check_images(images: Tensor, name: str) -> None:
    shape = tuple(images.shape[1:])
    if len(shape) != 3 or min(shape[:2]) < 4:
        raise InputError(
            f"The {name} backbone takes images (height, width, channels) of at least 4x4 pixels. "
            f"The rows have shape {shape}. Use the backbone 'none' for them."
        )
