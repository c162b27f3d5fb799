"""Suggests what to train next, by letting an optimizer go on from a user's own trainings."""

import math

import numpy as np
import pandas as pd

from harness.commands.fit import Fitted, learned_rankers, usable_labels
from harness.core.console import console, warn
from harness.core.errors import HarnessError, unknown_name_error
from harness.data.truth import Truth
from harness.evaluators.base import Evaluator, Trial
from harness.optimizers import OPTIMIZERS
from harness.optimizers.base import Candidates, SearchSetup
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.favourites import FixedRanking
from harness.rankers import Evidence
from harness.spaces.sizes import Limits

MUTATED_LEADERS = 20
"""In a space too large to list, the candidates include mutations of this many of the best architectures."""
SHORTLIST = 50
"""A ranker that reads proxies scores only this many candidates, which gp chooses by their graphs."""


class PendingEvaluator(Evaluator):
    """This evaluator stands for trainings that the user has yet to run, and answers with one assumed value.

    That is the constant liar of batch optimisation: a middling answer moves the next suggestion elsewhere.
    """

    def __init__(self, assumed_accuracy: float) -> None:
        self._assumed_accuracy = assumed_accuracy

    def evaluate(self, arch: str, short: bool = False) -> Trial:
        """Answer with the assumed accuracy, in place of a training that the user has yet to run."""
        return Trial(architecture=arch, short=short, val_accuracy=self._assumed_accuracy)


def suggest(truth: Truth, method: str, count: int, limits: Limits, images: str | None) -> pd.DataFrame:
    """Return the untrained architectures to train next, no two of which are equivalent.

    It runs a search with a budget of `count`, in which every training is answered with the median known
    accuracy. The architectures that the search asks for are the suggestions. An incremental optimizer goes on
    from the known accuracies, and a ranker's candidates are taken from its highest score down.

    Args:
        truth: The architectures that have been trained, with their accuracies.
        method: The name of a learned ranker, or of an incremental optimizer such as bayes-opt.
        count: How many architectures to suggest.
        limits: Only architectures within these limits are suggested.
        images: The image set that proxies are scored on, if the ranker reads any.

    Returns:
        The columns `arch` and `score`, in the order in which to train. Only a ranker gives scores.
    """
    incremental = {
        name: optimizer
        for name, optimizer in OPTIMIZERS.items()
        if issubclass(optimizer, SequentialOptimizer) and optimizer.is_incremental
    }
    optimizer: SequentialOptimizer
    if method in incremental:
        optimizer = incremental[method]()
        space, labels = usable_labels(truth, method)
        known = labels.sort_values().to_dict()  # The best come last, as evolution's living population.
        scores = pd.Series(math.nan, [*known, *_untrained_candidates(truth, limits, count)])
        features = optimizer.encode(Evidence(space, list(scores.index), {}))
    elif method in learned_rankers():
        optimizer, known = FixedRanking(), {}
        scores = _predict(Fitted(truth, method, images), _untrained_candidates(truth, limits, count), count)
        features = scores.to_numpy()
    else:
        raise unknown_name_error("method that learns", method, [*learned_rankers(), *incremental])
    assert truth.space is not None
    evaluator = PendingEvaluator(float(truth.accuracies.median()))
    candidates = Candidates(truth.space, scores.index.astype(object), features)
    trials = optimizer.run(SearchSetup(0, evaluator, count, candidates, known_accuracies=known)).trials
    suggested = [trial.architecture for trial in trials]
    return pd.DataFrame({"arch": suggested, "score": scores[suggested].to_numpy()})


def _untrained_candidates(truth: Truth, limits: Limits, count: int) -> list[str]:
    """List candidates within the limits that are equivalent to no trained one, nor to one another.

    The space lists its architectures or, if it is too large, offers some that include mutations of the best
    trained ones. Of equivalent candidates, the smallest stays. `limits` bound the parameters and FLOPs, which
    are counted for ten classes. `count` only decides whether to warn that too few are left.
    """
    space = truth.space
    assert space is not None
    leaders = list(truth.accuracies.nlargest(MUTATED_LEADERS).index)
    sizes = {
        arch: space.sizes(arch, classes=10) for arch in space.candidates(leaders, np.random.default_rng(0))
    }
    largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
    smallest_by_function = {space.equivalence_key(arch): arch for arch in largest_first}
    trained = {space.equivalence_key(arch) for arch in truth.accuracies.index}
    untrained = [arch for function, arch in smallest_by_function.items() if function not in trained]
    if not untrained:
        raise HarnessError(f"{truth.name} has every architecture of {space.name}, or one equal to it.")
    allowed = [arch for arch in untrained if limits.allow(sizes[arch])]
    if not allowed:
        params, flops = np.min([sizes[arch] for arch in untrained], axis=0)
        raise HarnessError(
            f"no untrained architecture is within the limits. The least are {params:,.0f} parameters and "
            f"{flops:,.0f} FLOPs. Raise --max-params or --max-flops."
        )
    if len(allowed) < count:
        warn(f"only {len(allowed):,} untrained architectures are within the limits.")
    return allowed


def _predict(ranker: Fitted, candidates: list[str], count: int) -> pd.Series:
    """Return the ranker's scores by architecture, for all candidates or for a shortlist of them.

    A ranker that reads proxies must build each network, so gp first picks the shortlist from graphs alone.
    """
    scores = pd.Series(ranker.predict_by_graph(candidates), candidates)
    if ranker.reads_graph_alone:
        return scores
    shortlist = scores.nlargest(max(SHORTLIST, count)).index
    console.print(f"It orders the {len(shortlist):,} that gp likes most, by their graphs.")
    return pd.Series(ranker.predict(shortlist), shortlist)
