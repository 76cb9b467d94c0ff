"""How much can a transformer carry for four hours? From a wrong nameplate and two days of log."""

from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import lazyctl

DAY, AHEAD = 96, 16  # steps of 15 minutes; a rating holds for four hours
LIMIT = 90.0  # °C of top oil


def top_oil(
    load: np.ndarray,
    oil: np.ndarray,
    ambient: np.ndarray,
    *,
    rise: float,
    loss_ratio: float,
    exponent: float,
    minutes: float,
) -> np.ndarray:
    """The loading guide's model: the oil lags behind the temperature that the losses call for."""
    losses = (1 + loss_ratio * load[-1] ** 2) / (1 + loss_ratio)
    final = ambient[-1] + rise * losses**exponent
    return final + (oil[-1] - final) * np.exp(-15 / minutes)


TRUE = {"rise": 55, "loss_ratio": 6, "exponent": 0.8, "minutes": 180}  # only to judge the ratings
NAMEPLATE = {"rise": 44, "loss_ratio": 4.8, "exponent": 0.96, "minutes": 216}  # each 20% off


def service_log(extra_load: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Load, top oil and ambient, under the daily demand plus an extra load."""
    extra, oil, measured = lazyctl.record("transformer", extra_load, seed=seed)
    return extra + measured[:, 0], oil, measured[:, 1]


def ratings(model: Any, log: tuple, times: range) -> tuple[np.ndarray, np.ndarray]:
    """At each time: the largest load, and how hot the oil would really get under it."""
    (load, oil, ambient), truth = log, lazyctl.SemiPhysical(partial(top_oil, **TRUE))
    rows = []
    for t in times:
        weather = ambient[: t + AHEAD + 1]  # the log stands in for a forecast
        rating = lazyctl.largest_load(
            model, load[:t], oil[: t + 1], weather, steps=AHEAD, y_max=LIMIT, u_min=0, u_max=2
        )
        real = truth.simulate(np.full(AHEAD + 1, rating.load), oil[[t]], weather[t:])
        rows.append((rating.load, real.max()))
    return tuple(np.transpose(rows))


def main(days: int = 2) -> None:
    physics = partial(top_oil, **NAMEPLATE)
    # A log of ordinary demand also serves, but a rating is then far outside it, and less sure.
    overloads = lazyctl.random_steps(2 * DAY, u_min=0, u_max=0.6, hold=(8, 24))
    models = {
        "semi-physical": lazyctl.SemiPhysical(physics).fit(*service_log(overloads, seed=0)),
        "nameplate alone": lazyctl.SemiPhysical(physics),
    }
    log, times = service_log(np.zeros(days * DAY + AHEAD), seed=1), range(0, days * DAY, 4)
    hours = np.array(times) / 4
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(10, 6), layout="constrained")
    for name, model in models.items():
        load, hottest = ratings(model, log, times)
        print(f"{name}: mean rating {load.mean():.2f} pu, hottest oil {hottest.max():.1f} °C")
        top.plot(hours, load, label=f"rating: {name}")
        bottom.plot(hours, hottest)
    top.plot(hours, log[0][times], color="0.5", label="load carried")
    top.set(ylabel="load (pu)", title="The largest load for the next four hours")
    top.legend()
    bottom.axhline(LIMIT, color="k", ls="--", lw=1)
    bottom.set(ylabel="hottest oil under that rating (°C)", xlabel="time (h)")
    figure.savefig("transformer_loading.png")
    print("Saved transformer_loading.png")


if __name__ == "__main__":
    main()
