"""Language models as proposers: the prompt, and the formula in an answer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from harness.commands.discover.judging import Member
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

OPENING = "score ="
PROMPT = f"""Find a formula that predicts how accurate a neural network will be once it is trained.
Each variable has one value for each layer of the untrained network:
{chr(10).join(f"- {name}: {meaning}" for name, meaning in VARIABLES.items())}
Use + - * / **, the functions {", ".join(FUNCTIONS)}, and {", ".join(REDUCTIONS)} over the layers.
Up to {MAX_CONSTANTS} numbers in it will be fitted. It is scored by its Kendall correlation with accuracy.

{{examples}}

Write a new formula that is better than these and differs from them. Answer with one line: {OPENING} ..."""


@dataclass
class LanguageModel(ABC):
    name: str

    @property
    def key(self) -> str:
        return digest(self.name, PROMPT)

    @abstractmethod
    def answer(self, prompt: str, count: int, seed: int) -> list[str]: ...

    def __call__(self, examples: Sequence[Member], count: int, seed: int) -> list[str]:
        shown = "\n".join(f"{OPENING} {its.text}  # Kendall {its.kendall:.3f}" for its in examples)
        answers = self.answer(PROMPT.format(examples=shown), count, seed)
        return [formula_in(answer, [its.text for its in examples]) for answer in answers]


def formula_in(answer: str, examples: Sequence[str]) -> str:
    """The last line that is a formula and repeats no example. Failing that, a note for the log."""
    for line in reversed(answer.splitlines()):
        text = re.split(r"[=:]|\breturn\b", line.partition("#")[0])[-1].strip(" `*$.;")
        with suppress(HarnessError):
            if Expression.parse(text).text not in examples:
                return text
    return f"nothing new in {answer[:MAX_CHARACTERS]!r}"
