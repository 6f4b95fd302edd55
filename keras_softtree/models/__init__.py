"""Backbones, and whole models made of a backbone and a head."""

from keras_softtree.models.assembly import assemble, mlp_head
from keras_softtree.models.backbones import conv_backbone, wide_resnet
from keras_softtree.models.fast import fast_backbone

__all__ = ["assemble", "conv_backbone", "fast_backbone", "mlp_head", "wide_resnet"]
