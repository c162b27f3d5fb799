"""This module lets a language model propose formulas: it writes the prompt, and reads the answers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from harness.commands.discover.fitting import ScoredFormula
from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.rankers.expressions import (
    FUNCTIONS,
    MAX_CHARACTERS,
    MAX_CONSTANTS,
    REDUCTIONS,
    VARIABLES,
    Expression,
)

ANSWER_PREFIX = "score ="
PROMPT = f"""Find a formula that predicts how accurate a neural network will be once it is trained.
Each variable has one value for each layer of the untrained network:
{chr(10).join(f"- {name}: {meaning}" for name, meaning in VARIABLES.items())}
Use + - * / **, the functions {", ".join(FUNCTIONS)}, and {", ".join(REDUCTIONS)} over the layers.
Up to {MAX_CONSTANTS} numbers in it will be fitted. It is scored by its Kendall correlation with accuracy.

{{examples}}

Write a new formula that is better than these and differs from them. Answer with one line: \
{ANSWER_PREFIX} ..."""


@dataclass
class LanguageModel(ABC):
    """A LanguageModel is a proposer that asks a model for formulas. A subclass says how to reach the model.

    Attributes:
        name: The model's name.

    Example:
        >>> class Parrot(LanguageModel):
        ...     def answer(self, prompt, count, seed):
        ...         return ["Try this:\\nscore = max(snip)"] * count
        >>> Parrot("parrot")([ScoredFormula("sum(snip)", 0.5)], count=1, seed=0)
        ['max(snip)']
    """

    name: str

    @property
    def key(self) -> str:
        """Return a hash of the model's name and the prompt, which identifies the log of its proposals."""
        return digest(self.name, PROMPT)

    @abstractmethod
    def answer(self, prompt: str, count: int, seed: int) -> list[str]:
        """Ask the model.

        Args:
            prompt: The whole question.
            count: The number of independent answers to sample.
            seed: The seed of the sampling, if the model takes one.

        Returns:
            The text of each answer.
        """

    def __call__(self, examples: Sequence[ScoredFormula], count: int, seed: int) -> list[str]:
        """Show the model the examples with their τ, and return the formula in each of its `count` answers."""
        example_lines = [f"{ANSWER_PREFIX} {text}  # Kendall {kendall:.3f}" for text, kendall in examples]
        answers = self.answer(PROMPT.format(examples="\n".join(example_lines)), count, seed)
        example_texts = [example.text for example in examples]
        return [extract_formula(answer, example_texts) for answer in answers]


def extract_formula(answer: str, examples: Sequence[str]) -> str:
    """Return the last formula in a model's answer that is not a copy of an example.

    If there is none, return a remark that quotes the answer. It goes in the log as an unusable proposal.
    """
    for line in reversed(answer.splitlines()):
        without_comment = line.partition("#")[0]
        right_hand_side = re.split(r"[=:]|\breturn\b", without_comment)[-1]
        candidate = right_hand_side.strip(" `*$.;")  # Models wrap formulas in Markdown and punctuation.
        with suppress(HarnessError):  # Most lines are prose, and do not parse.
            if Expression.parse(candidate).text not in examples:
                return candidate
    return f"nothing new in {answer[:MAX_CHARACTERS]!r}"
