"""Recipes: how to train, and the value of each option that the user leaves out."""

from keras_softtree.recipes.default import DEFAULT, DEFAULTS
from keras_softtree.recipes.paper import PAPER
from keras_softtree.recipes.recipe import Recipe

RECIPES = {"default": DEFAULT, "paper": PAPER}

__all__ = ["DEFAULTS", "RECIPES", "Recipe"]
