"""The regression sets in the folder that LAZYCTL_DATA names."""

import os
import sys
from pathlib import Path

import pandas as pd

# The target of bodyfat is computed from Density, and doy is not one of ozone's usual inputs.
UNUSED = {"bodyfat": ["Density"], "ozone": ["doy"]}


def regression_set(name):
    """Inputs and targets as arrays. A column of letters becomes one 0/1 column per letter."""
    if "LAZYCTL_DATA" not in os.environ:
        print("Skipped: LAZYCTL_DATA names no data folder")
        sys.exit()
    table = pd.read_csv(next(Path(os.environ["LAZYCTL_DATA"], "regression").glob(f"{name}.csv*")))
    inputs = pd.get_dummies(table.iloc[:, :-1].drop(columns=UNUSED.get(name, [])))
    return inputs.to_numpy(float), table.iloc[:, -1].to_numpy(float)
