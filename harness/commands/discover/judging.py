"""Fits a formula's constants, and scores it."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import kendalltau, rankdata, zscore

from harness.core.errors import HarnessError
from harness.rankers.expressions import Expression, Layers

MAX_ITERATIONS = 10
MAX_FAILURES = 0.2
"""As a share of the networks."""
WORST_ERROR = 4


class Member(NamedTuple):
    text: str
    kendall: float


class Judge:
    def __init__(self, layers: Layers, accuracies: np.ndarray) -> None:
        self._layers, self._targets = layers, zscore(rankdata(accuracies))

    def __call__(self, text: str) -> Member | None:
        """With the better of its own constants and fitted ones, and the better sign. None if it is no use."""
        if not (given := self._scored(text)):
            return None
        if given.kendall < 0:
            given = self._scored(f"-({given.text})") or given
        fitted = self._scored(self._fitted(Expression.parse(given.text)))
        return fitted if fitted and fitted.kendall > given.kendall else given

    def _scored(self, text: str) -> Member | None:
        try:
            expression = Expression.parse(Expression.parse(text).text)  # As it will be written.
        except HarnessError:
            return None
        values = expression(self._layers)
        if np.isnan(values).mean() > MAX_FAILURES or np.nanmin(values) == np.nanmax(values):
            return None
        tau = kendalltau(np.where(np.isnan(values), -np.inf, values), self._targets).statistic
        return Member(expression.text, round(float(tau), 4))

    def _fitted(self, expression: Expression) -> str:
        """By BFGS on the mean squared error from the accuracies' ranks, with both sides standardised."""
        constants = expression.constants

        def error(numbers: np.ndarray) -> float:
            for constant, number in zip(constants, numbers, strict=True):
                constant.value = number
            if (failed := np.isnan(values := expression(self._layers))).all():
                return WORST_ERROR
            values[failed] = values[~failed].min()
            errors = (values - values.mean()) / values.std() - self._targets
            return np.nan_to_num(np.mean(errors**2), nan=WORST_ERROR)

        if constants:
            start = [constant.value for constant in constants]
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                best = minimize(
                    error, start, method="BFGS", options={"maxiter": MAX_ITERATIONS, "gtol": 1e-3}
                ).x
            for constant, number in zip(constants, best, strict=True):
                constant.value = float(f"{number:.3g}")
        return expression.text
