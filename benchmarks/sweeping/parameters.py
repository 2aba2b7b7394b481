"""One parameter of a sweep file: a value, a list of them, or one of wandb's distributions."""

import math
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

SIGNIFICANT_FIGURES = 4  # of the span, so that a setting can be read and typed
LEAST_QUANTILE = 1e-4  # a normal distribution has no ends
MAX_EXPONENT = 30

Distribution = Literal[
    "constant",
    "categorical",
    "int_uniform",
    "uniform",
    "q_uniform",
    "log_uniform",
    "q_log_uniform",
    "inv_log_uniform",
    "log_uniform_values",
    "q_log_uniform_values",
    "inv_log_uniform_values",
    "normal",
    "q_normal",
    "log_normal",
    "q_log_normal",
]


class Parameter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    value: Any = None
    values: list[Any] | None = None
    probabilities: list[NonNegativeFloat] | None = None
    distribution: Distribution | None = None
    min: int | float | None = None
    max: int | float | None = None
    q: PositiveInt | PositiveFloat = 1
    mu: float = 0.0
    sigma: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        bounded = self.min is not None or self.max is not None
        if ["value" in self.model_fields_set, bool(self.values), bounded or self._normal].count(True) != 1:
            raise ValueError("it needs one of `value:`, a list of `values:`, or `min:` and `max:`")
        if self.distribution and (self.distribution in ("constant", "categorical")) != bool(self.choices):
            raise ValueError(f"these are not the keys of the distribution {self.distribution}")
        if self.probabilities is not None and not (
            len(self.probabilities) == len(self.choices)
            and math.isclose(sum(self.probabilities), 1, rel_tol=1e-3)
        ):
            raise ValueError("it needs a probability for each value, and they must add up to 1")
        if bounded or self._normal:
            self._check_span()
        return self

    def _check_span(self) -> None:
        if self._normal and (self.min, self.max) != (None, None):
            raise ValueError(f"{self._kind} takes `mu:` and `sigma:`, and no `min:` or `max:`")
        if not self._normal and (self.min is None or self.max is None or self.min >= self.max):
            raise ValueError("it needs a `min:` that is under its `max:`")
        if self._kind.endswith("_values"):
            if self._between(0) <= 0:
                raise ValueError(f"{self._kind} needs a `min:` above 0")
        elif self.logarithmic and max(abs(self._between(0)), abs(self._between(1))) > MAX_EXPONENT:
            raise ValueError(
                f"{self._kind} takes logarithms; for the values themselves, use log_uniform_values"
            )

    @property
    def choices(self) -> list[Any]:
        """Empty for a range of numbers."""
        return self.values or [self.value] * ("value" in self.model_fields_set)

    @property
    def logarithmic(self) -> bool:
        return "log_" in self._kind

    def at(self, quantile: float) -> Any:
        """The setting that this share of all draws lies below."""
        if choices := self.choices:
            edges = np.cumsum(self.probabilities or [1.0] * len(choices))
            return choices[int(np.searchsorted(edges[:-1], quantile * edges[-1], side="right"))]
        low, high = self._between(0), self._between(1)
        if self._kind == "int_uniform":
            return min(math.ceil(low) + int(quantile * (int(high) - math.ceil(low) + 1)), int(high))
        if self._kind.endswith("_values"):
            number = low * (high / low) ** quantile
        elif self._kind == "inv_log_uniform":
            number = math.exp(-self._between(1 - quantile))
        else:
            number = math.exp(self._between(quantile)) if self.logarithmic else self._between(quantile)
        if self._kind.startswith("q_"):
            return round(round(number / self.q) * self.q, 12)
        span = number if self.logarithmic else high - low
        return round(number, SIGNIFICANT_FIGURES - 1 - math.floor(math.log10(span)))

    @property
    def _kind(self) -> str:
        whole = isinstance(self.min, int) and isinstance(self.max, int)
        return self.distribution or ("int_uniform" if whole else "uniform")

    @property
    def _normal(self) -> bool:
        return self._kind.endswith("normal")

    def _between(self, quantile: float) -> float:
        if self._normal:
            return NormalDist(self.mu, self.sigma).inv_cdf(
                min(max(quantile, LEAST_QUANTILE), 1 - LEAST_QUANTILE)
            )
        assert self.min is not None and self.max is not None
        return (1 - quantile) * self.min + quantile * self.max
