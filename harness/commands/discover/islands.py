"""The evolution of formulas on islands. It keeps a log, from which it resumes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from pydantic import BaseModel, ValidationError
from scipy.special import softmax

from harness.commands.discover.judging import Judge, Member
from harness.core.console import progress
from harness.core.errors import HarnessError
from harness.core.files import write_files
from harness.core.hashing import derive_seed

VERSION = 1
"""Raise it when proposals or their scores change, so that an old log is not resumed."""
LINEAR = "c0 * log(sum(params)) + c1 * log(sum(snip)) + c2 * log(sum(synflow))"
"""In logarithms, as the statistics differ by forty powers of ten."""
ISLANDS = 4
ANSWERS = 4
"""To each pair of examples."""
ROUNDS_TO_RESTART = 25
TEMPERATURE = 0.02
"""Of the Boltzmann rule, in Kendall."""


class Proposer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def key(self) -> str:
        """It changes with all that its answers depend on, beside the examples and the seed."""

    def __call__(self, examples: Sequence[Member], count: int, seed: int) -> list[str]:
        """`count` formulas, valid or not. The better example is last."""


class Proposal(BaseModel):
    text: str
    fitted: Member | None


class Log(BaseModel):
    format: Literal[1] = 1
    proposals: list[Proposal] = []


def evolve(
    proposer: Proposer, judge: Judge, count: int, seed: int, path: Path
) -> tuple[Member, list[Proposal]]:
    """The best formula after `count` proposals, and those. A larger count extends a smaller one's course."""
    if not (start := judge(LINEAR)):
        raise HarnessError("params, snip and synflow fail on these architectures, or do not tell them apart.")
    islands, log = [[start] for _ in range(ISLANDS)], _read(path)
    with progress(f"proposals of {proposer.name}") as update:
        for number, first in enumerate(range(0, count, ANSWERS)):
            random = np.random.default_rng(derive_seed("islands", seed, number))
            if number and not number % ROUNDS_TO_RESTART:
                islands = restart_worse_half(islands, random)
            island = islands[random.integers(ISLANDS)]
            if first == len(log.proposals):
                answers = proposer(
                    draw_examples(island, random), ANSWERS, derive_seed("answers", seed, number)
                )
                log.proposals += [Proposal(text=text, fitted=judge(text)) for text in answers]
                write_files(path.parent, {path.name: log.model_dump_json(indent=1).encode()})
            for proposal in log.proposals[first : min(first + ANSWERS, count)]:
                if (new := proposal.fitted) and new.kendall >= island[-1].kendall and new not in island:
                    island.append(new)
            best = max(
                (its for members in islands for its in members), key=lambda its: (its.kendall, -len(its.text))
            )
            update(min(first + ANSWERS, count), count, f"best τ {best.kendall:.3f}")
    return best, log.proposals[:count]


def draw_examples(island: list[Member], random: np.random.Generator) -> list[Member]:
    """Two clusters of equal scores by a Boltzmann rule, and of each a member, likelier if short."""
    scores, examples = np.unique([member.kendall for member in island]), []
    drawn = np.argsort(scores / TEMPERATURE + random.gumbel(size=len(scores)))[-2:]
    for score in scores[np.sort(drawn)]:
        cluster = [member for member in island if member.kendall == score]
        lengths = np.array([len(member.text) for member in cluster])
        examples.append(cluster[random.choice(len(cluster), p=softmax(-lengths / lengths.max()))])
    return examples


def restart_worse_half(islands: list[list[Member]], random: np.random.Generator) -> list[list[Member]]:
    """Each from the best of a better island. An island's last member is its best."""
    better = sorted(islands, key=lambda members: -members[-1].kendall)[: len(islands) // 2]
    return better + [better[random.integers(len(better))][-1:] for _ in islands[len(better) :]]


def _read(path: Path) -> Log:
    try:
        return Log.model_validate_json(path.read_bytes()) if path.exists() else Log()
    except (OSError, ValidationError):
        raise HarnessError(f"{path} is damaged. Delete it to begin again.") from None
