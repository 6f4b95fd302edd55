"""A made-up table. Dogs are heavy, and of the light pets those with feathers are birds."""

import numpy as np
import pandas as pd


def pets(rows=150, seed=0):
    random = np.random.default_rng(seed)
    kind = np.array(["bird", "cat", "dog"])[np.arange(rows) % 3]
    mass = np.where(kind == "dog", 20, 3) + random.uniform(-2, 2, rows).round(2)
    frame = pd.DataFrame(
        {
            "mass (kg)": mass,
            "coat": np.where(kind == "bird", "feathers", random.choice(["fur", "wool"], rows)),
            "age": random.integers(1, 15, rows).astype(float),
            "kind": kind,
            "price": (mass * 1000 + 50_000 * (kind == "bird")).round(),
        }
    )
    frame.loc[::10, "age"] = np.nan
    return frame
