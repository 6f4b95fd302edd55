import keras
import numpy as np
import pandas as pd
import pytest

from keras_softtree.columns import Column
from keras_softtree.data import Schema
from keras_softtree.explain import explain_run, feature_importance
from keras_softtree.layers.column_codes import with_columns

HEADS = {
    "softmax": ([[-9, 9], [0, 0]], "softmax", "sparse_categorical_crossentropy"),
    "logits": ([[-9, 9], [0, 0]], None, keras.losses.CategoricalCrossentropy(from_logits=True)),
    "sigmoid": ([[18], [0]], "sigmoid", "binary_crossentropy"),
}


def sign_of_first_column(kernel, activation, loss):
    head = keras.layers.Dense(len(kernel[0]), activation, use_bias=False)
    codes = keras.Sequential([keras.Input((2,)), head])
    head.set_weights([np.array(kernel, "float32")])
    schema = Schema((2,), None, None, 1, (Column("used"), Column("unused")))
    model = with_columns(keras.Model(codes.inputs[0], codes.outputs[0]), schema)
    model.compile("sgd", loss)
    return model


@pytest.mark.parametrize("head", HEADS)
def test_importance_is_the_same_however_a_model_states_its_classes(head):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["used", "unused"])
    table["label"] = (table["used"] > 0).astype(int)
    model, usual = sign_of_first_column(*HEADS[head]), sign_of_first_column(*HEADS["softmax"])
    found = feature_importance(model, table, target="label")
    assert found == {"used": pytest.approx(50, abs=4), "unused": 0}
    assert explain_run(model, table, target="label") == explain_run(usual, table, target="label")
