"""This module fits the constants of a proposed formula, and measures how well it ranks architectures."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import kendalltau, rankdata, zscore

from harness.core.errors import HarnessError
from harness.rankers.expressions import Expression, Layers

MAX_BFGS_ITERATIONS = 10
MAX_FAILED_SHARE = 0.2
"""A formula is unusable if it gives NaN for a larger share of the networks than this."""
WORST_ERROR = 4
"""The mean squared error of two standardised variables is 2 − 2r, so it is never larger than this."""


class ScoredFormula(NamedTuple):
    """A ScoredFormula is a formula's text with its Kendall τ on the architectures that it was fitted to."""

    text: str
    kendall: float


class FormulaFitter:
    """A FormulaFitter fits formulas to the accuracies of a fixed set of networks.

    Args:
        layers: The statistics of every layer of each network, which are a formula's variables.
        accuracies: The trained accuracy of each network.
    """

    def __init__(self, layers: Layers, accuracies: np.ndarray) -> None:
        """Keep each network's per-layer statistics, and the accuracies' standardised ranks as the target."""
        self._layers = layers
        self._standardised_ranks = zscore(rankdata(accuracies))

    def fit(self, text: str) -> ScoredFormula | None:
        """Return the best version of a formula, or None if it is unusable.

        A formula with a negative τ is negated. Its constants are then fitted, and the fitted ones are kept
        only if they raise τ.
        """
        proposed = self._score(text)
        if proposed is None:
            return None
        if proposed.kendall < 0:
            proposed = self._score(f"-({proposed.text})") or proposed
        fitted = self._score(self._fit_constants(Expression.parse(proposed.text)))
        if fitted is not None and fitted.kendall > proposed.kendall:
            return fitted
        return proposed

    def _score(self, text: str) -> ScoredFormula | None:
        """Measure a formula's τ. Return None if it does not parse, fails too often, or is constant."""
        try:
            # The normalised text is what gets saved, so it must parse too, and it is the one that is scored.
            normalised_text = Expression.parse(text).text
            expression = Expression.parse(normalised_text)
        except HarnessError:
            return None
        scores = expression(self._layers)
        has_failed = np.isnan(scores)
        if has_failed.mean() > MAX_FAILED_SHARE or np.nanmin(scores) == np.nanmax(scores):
            return None
        failures_last = np.where(has_failed, -np.inf, scores)
        tau = kendalltau(failures_last, self._standardised_ranks).statistic
        return ScoredFormula(expression.text, round(float(tau), 4))

    def _fit_constants(self, expression: Expression) -> str:
        """Fit an expression's constants in place, and return its text with three significant digits in each.

        BFGS minimises the mean squared error between the standardised scores and the standardised ranks of
        the accuracies. It cannot work on τ itself, which is a step function.
        """
        constants = expression.constants
        if not constants:
            return expression.text

        def mean_squared_error(candidate_values: np.ndarray) -> float:
            for constant, value in zip(constants, candidate_values, strict=True):
                constant.value = value
            scores = expression(self._layers)
            has_failed = np.isnan(scores)
            if has_failed.all():
                return WORST_ERROR
            scores[has_failed] = scores[~has_failed].min()
            residuals = (scores - scores.mean()) / scores.std() - self._standardised_ranks
            return np.nan_to_num(np.mean(residuals**2), nan=WORST_ERROR)

        initial_values = [constant.value for constant in constants]
        options = {"maxiter": MAX_BFGS_ITERATIONS, "gtol": 1e-3}
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            best_values = minimize(mean_squared_error, initial_values, method="BFGS", options=options).x
        for constant, value in zip(constants, best_values, strict=True):
            constant.value = float(f"{value:.3g}")
        return expression.text
