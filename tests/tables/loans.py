"""A made-up table with cells as people write them. Dear loans are late more often."""

import numpy as np
import pandas as pd


def loans(rows=600, seed=0):
    random = np.random.default_rng(seed)
    amount, rate = random.integers(500, 9000, rows), random.uniform(1, 20, rows).round(1)
    opened = pd.to_datetime(random.integers(18_000, 19_000, rows), unit="D")
    return pd.DataFrame(
        {
            "number": np.arange(rows),
            "amount": [f"${value:,.2f}" for value in amount],
            "rate": [f"{value}%" for value in rate],
            "opened": opened.strftime("%d/%m/%Y"),
            "income": np.where(random.random(rows) < 0.1, -200, random.integers(20, 90, rows)),
            "insured": random.choice(["Yes", "No", "no"], rows),
            "branch": [f"b{number}" for number in random.integers(0, 120, rows)],
            "late": np.where(rate + random.normal(0, 3, rows) > 18, "yes", "no"),
            "due": (amount * (1 + rate / 100)).round(2),
        }
    )
