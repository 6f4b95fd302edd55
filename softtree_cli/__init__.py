"""The `softtree` command.

It stands outside `keras_softtree` because importing that package loads Keras to register the
layers, which takes seconds. Commands import the library only once their arguments are parsed.
"""
