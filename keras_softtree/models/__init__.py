"""Backbones, and whole models made of a backbone and a head."""

from keras_softtree.models.assembly import assemble, mlp_head
from keras_softtree.models.backbones import conv_backbone, wide_resnet

__all__ = ["assemble", "conv_backbone", "mlp_head", "wide_resnet"]
