"""This module evolves formulas in separate populations, called islands, with a log to resume from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from pydantic import BaseModel, ValidationError
from scipy.special import softmax

from harness.commands.discover.fitting import FormulaFitter, ScoredFormula
from harness.core.console import progress
from harness.core.errors import HarnessError
from harness.core.files import write_files
from harness.core.hashing import derive_seed

VERSION = 1
"""Raise this number when proposals or their scores change, so that an old log is not resumed."""
INITIAL_FORMULA = "c0 * log(sum(params)) + c1 * log(sum(snip)) + c2 * log(sum(synflow))"
"""Every island starts from this formula. It takes logarithms, as the terms differ by forty powers of ten."""
ISLAND_COUNT = 4
PROPOSALS_PER_ROUND = 4
ROUNDS_BETWEEN_RESTARTS = 25
TEMPERATURE = 0.02
"""An example is e times as likely to be drawn as one whose Kendall τ is lower by this much."""

Island = list[ScoredFormula]
"""An Island lists its formulas in the order in which they joined. τ never falls, so the last is the best."""


class Proposer(Protocol):
    """A Proposer writes new formulas, given examples of good ones.

    Example:
        >>> class Doubler:
        ...     name = key = "doubler"
        ...     def __call__(self, examples, count, seed):
        ...         return [f"2 * {examples[-1].text}"] * count
        >>> Doubler()([ScoredFormula("sum(snip)", 0.5)], count=2, seed=0)
        ['2 * sum(snip)', '2 * sum(snip)']
    """

    @property
    def name(self) -> str:
        """Return the name by which messages refer to the proposer."""

    @property
    def key(self) -> str:
        """Return a text that identifies the log. It must change with any setting of the proposer."""

    def __call__(self, examples: Sequence[ScoredFormula], count: int, seed: int) -> list[str]:
        """Propose formulas.

        Args:
            examples: One or two formulas to improve on, with the better one last.
            count: The number of formulas to propose.
            seed: The seed of any random choice.

        Returns:
            Exactly `count` texts. One that is not a valid formula counts as an unusable proposal.
        """


class Proposal(BaseModel):
    """A Proposal is a text as it was proposed, with its fitted form, or None if it was unusable."""

    text: str
    fitted: ScoredFormula | None


class ProposalLog(BaseModel):
    """A ProposalLog is the content of a file proposals-*.json, which has every proposal in order."""

    format: Literal[1] = 1
    proposals: list[Proposal] = []


def evolve(
    proposer: Proposer, fitter: FormulaFitter, count: int, seed: int, log_file: Path
) -> tuple[ScoredFormula, list[Proposal]]:
    """Evolve formulas until `count` have been proposed.

    Each round picks an island and shows the proposer examples from it. A proposal joins that island if it
    is new there, and at least as good as its best. Rounds that the log already holds are replayed without
    asking the proposer, so a stopped run resumes, and a larger `count` extends a smaller one.

    Args:
        proposer: The source of new formulas.
        fitter: The fitter that tunes and scores each of them.
        count: The number of proposals to consider.
        seed: The seed of all random choices.
        log_file: The log to resume from and to add to.

    Returns:
        The formula with the highest τ (the shortest, among equals), and the `count` proposals.
    """
    initial = fitter.fit(INITIAL_FORMULA)
    if initial is None:
        raise HarnessError("params, snip and synflow fail on these architectures, or do not tell them apart.")
    islands = [[initial] for _ in range(ISLAND_COUNT)]
    log = _read_log(log_file)
    with progress(f"proposals of {proposer.name}") as update:
        for round_number, round_start in enumerate(range(0, count, PROPOSALS_PER_ROUND)):
            rng = np.random.default_rng(derive_seed("islands", seed, round_number))
            if round_number > 0 and round_number % ROUNDS_BETWEEN_RESTARTS == 0:
                islands = restart_worse_half(islands, rng)
            island = islands[rng.integers(ISLAND_COUNT)]

            is_new_round = round_start == len(log.proposals)
            if is_new_round:
                examples = draw_examples(island, rng)
                texts = proposer(examples, PROPOSALS_PER_ROUND, derive_seed("answers", seed, round_number))
                log.proposals += [Proposal(text=text, fitted=fitter.fit(text)) for text in texts]
                write_files(log_file.parent, {log_file.name: log.model_dump_json(indent=1).encode()})

            round_end = min(round_start + PROPOSALS_PER_ROUND, count)
            for proposal in log.proposals[round_start:round_end]:
                formula = proposal.fitted
                if formula is not None and formula.kendall >= island[-1].kendall and formula not in island:
                    island.append(formula)
            update(round_end, count, f"best τ {_best_formula(islands).kendall:.3f}")
    return _best_formula(islands), log.proposals[:count]


def _best_formula(islands: list[Island]) -> ScoredFormula:
    """Return the formula with the highest τ on any island. Among equals, the shortest wins."""
    formulas = [formula for island in islands for formula in island]
    return max(formulas, key=lambda formula: (formula.kendall, -len(formula.text)))


def draw_examples(island: Island, rng: np.random.Generator) -> list[ScoredFormula]:
    """Draw two formulas of different τ from an island, with the better one last.

    Two of the island's distinct values of τ are drawn, with probability proportional to exp(τ / TEMPERATURE).
    For each, one formula with that τ is drawn, favouring short ones. An island with a single value of τ gives
    a single example.
    """
    distinct_taus = np.unique([formula.kendall for formula in island])
    # Taking the top two after adding Gumbel noise draws from the softmax without replacement.
    noisy_logits = distinct_taus / TEMPERATURE + rng.gumbel(size=len(distinct_taus))
    drawn_positions = np.sort(np.argsort(noisy_logits)[-2:])
    examples = []
    for tau in distinct_taus[drawn_positions]:
        candidates = [formula for formula in island if formula.kendall == tau]
        lengths = np.array([len(formula.text) for formula in candidates])
        probabilities = softmax(-lengths / lengths.max())
        examples.append(candidates[rng.choice(len(candidates), p=probabilities)])
    return examples


def restart_worse_half(islands: list[Island], rng: np.random.Generator) -> list[Island]:
    """Keep the better half of the islands, and restart each other one from a random survivor's best."""
    best_first = sorted(islands, key=lambda island: -island[-1].kendall)
    survivors = best_first[: len(islands) // 2]
    restarted = []
    for _ in range(len(islands) - len(survivors)):
        donor = survivors[rng.integers(len(survivors))]
        restarted.append([donor[-1]])
    return survivors + restarted


def _read_log(log_file: Path) -> ProposalLog:
    """Read the log of an earlier run, or return an empty log if there is none."""
    try:
        if not log_file.exists():
            return ProposalLog()
        return ProposalLog.model_validate_json(log_file.read_bytes())
    except (OSError, ValidationError):
        raise HarnessError(f"{log_file} is damaged. Delete it to start again.") from None
