"""Checks that settings are numbers which the native part can take. It checks their finer ranges itself."""

import math
import numbers


def whole(name: str, value: object, least: int = 0, most: int = 2**63 - 1) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    span = f"from {least:,} to {most:,}" if most < 2**63 - 1 else f"of at least {least}" if least >= 0 else "of 64 bits"
    raise ValueError(f"{name} is {value!r}, but must be a whole number {span}")


def real(name: str, value: object) -> float:
    """`value` as a float, if it is a finite number."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    raise ValueError(f"{name} is {value!r}, but must be a finite number")


def share(name: str, value: object) -> float:
    """`value` as a float, if it lies between 0 and 1."""
    if 0 < (number := real(name, value)) < 1:
        return number
    raise ValueError(f"{name} is {value!r}, but must be a share above 0 and below 1, such as 0.05 for 5%")


def measuring(bins: int, seed: int) -> dict[str, object]:
    """The settings of `vwci_eval::Measuring`."""
    return {"bins": whole("bins", bins, 1, 10_000), "seed": whole("seed", seed)}


def bootstrap(resamples: int | None, level: float) -> dict[str, object]:
    """The settings of `vwci_eval::Bootstrap`."""
    count = None if resamples is None else whole("resamples", resamples, 2, 1_000_000)
    return {"resamples": count, "level": share("level", level)}


def calibrating(folds: int, penalty: float, bins: int, seed: int) -> dict[str, object]:
    """The settings of `vwci_eval::CalibrateRequest`, without its method."""
    return {"folds": whole("folds", folds, 2, 100), "penalty": real("penalty", penalty), **measuring(bins, seed)}
