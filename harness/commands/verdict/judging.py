"""A Verdict compares a network's test figures with those of two baselines, and says what follows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.commands.verdict.logistic import LogisticBaseline
from harness.data.images.inventory import list_examples
from harness.data.images.splits import Split
from harness.report.layout import format_difference, format_interval
from harness.stats.diagnosis import Diagnosis, PairedDifferences, diagnose, paired_differences
from harness.stats.interval import significant_direction


class LogisticComparison(NamedTuple):
    """This tuple holds logistic regression's test figures, and how far the network's lie above them."""

    diagnosis: Diagnosis
    differences: PairedDifferences


class Finding(NamedTuple):
    """A Finding is one statement of a verdict. A caution is one that speaks against the model."""

    text: str
    is_caution: bool = True


@dataclass(frozen=True)
class Verdict:
    """A Verdict holds the figures of a network and of its baselines, all on the same test images.

    Attributes:
        class_names: The model's classes, of which some may have no test image.
        network: The network's figures.
        majority_class: The number of the class that the majority baseline always answers.
        logistic: The comparison with logistic regression, or None if that baseline is not at hand.
    """

    class_names: tuple[str, ...]
    network: Diagnosis
    majority_class: int
    logistic: LogisticComparison | None

    @property
    def class_sizes(self) -> list[int]:
        """Return the number of test images of each class."""
        return [sum(predictions) for predictions in self.network.confusion]

    @property
    def majority_name(self) -> str:
        return self.class_names[self.majority_class]

    @property
    def majority_accuracy(self) -> float:
        return self.class_sizes[self.majority_class] / sum(self.class_sizes)

    @property
    def majority_balanced_accuracy(self) -> float:
        """Return the balanced accuracy of always answering one of the classes that have test images."""
        return 1 / int(np.count_nonzero(self.class_sizes))

    def findings(self) -> list[Finding]:
        """Say how the network compares with each baseline, and which classes it misses or was not tested on.

        On images of one class, the best model is one that always answers it, so no comparison is made.
        """
        if np.count_nonzero(self.class_sizes) == 1:
            one_class = Finding(
                f"All the images are of {self.majority_name}, so they measure only the sensitivity to it. "
                "They cannot show whether the model tells the classes apart."
            )
            return [one_class, *self._missed_classes()]
        findings = [self._against_majority()]
        if self.logistic:
            findings.append(self._against_logistic(self.logistic))
        return [*findings, *self._missed_classes(), *self._absent_classes()]

    def _against_majority(self) -> Finding:
        network, baseline = self.network, f"the baseline of always answering {self.majority_name}"
        if significant_direction(network.balanced_accuracy - self.majority_balanced_accuracy) != "better":
            return Finding(
                f"Do not trust this model: it does not beat {baseline}. Its balanced accuracy is "
                f"{format_interval(network.balanced_accuracy)}, against "
                f"{self.majority_balanced_accuracy:.3f}. More images may help."
            )
        if significant_direction(network.accuracy - self.majority_accuracy) != "better":
            return Finding(
                f"In plain accuracy, this model does not beat {baseline}: "
                f"{format_interval(network.accuracy)}, against {self.majority_accuracy:.3f}. It does beat "
                "the baseline in balanced accuracy."
            )
        return Finding(f"The network beats {baseline}.", is_caution=False)

    def _against_logistic(self, logistic: LogisticComparison) -> Finding:
        """Judge by the paired difference in balanced accuracy. Add plain accuracy's if it says otherwise."""
        differences, rival = logistic.differences, "logistic regression on the pixels"
        direction = significant_direction(differences.balanced_accuracy)
        claim = {
            "better": f"beats {rival}",
            "worse": f"is worse than {rival}",
            "unclear": f"is no better than {rival}, as far as {sum(self.class_sizes):,} test images can show",
        }[direction]
        text = (
            f"The network {claim}: its balanced accuracy is {self.network.balanced_accuracy.value:.3f} "
            f"against {logistic.diagnosis.balanced_accuracy.value:.3f}, a paired difference of "
            f"{format_difference(differences.balanced_accuracy)}."
        )
        plain_direction = significant_direction(differences.accuracy)
        if plain_direction != direction:
            outcome = (
                "the difference is unclear" if plain_direction == "unclear" else f"it is {plain_direction}"
            )
            text += f" In plain accuracy, {outcome}: {format_difference(differences.accuracy)}."
        return Finding(text, is_caution=direction != "better" or plain_direction == "worse")

    def _missed_classes(self) -> list[Finding]:
        """Name each class of which the network gets under half right."""
        findings = []
        for index, (name, total) in enumerate(zip(self.class_names, self.class_sizes, strict=True)):
            missed = total - self.network.confusion[index][index]
            if 2 * missed > total:
                findings.append(Finding(f"It misses {missed:,} of the {total:,} test images of {name}."))
        return findings

    def _absent_classes(self) -> list[Finding]:
        absent = [name for name, size in zip(self.class_names, self.class_sizes, strict=True) if not size]
        if not absent:
            return []
        text = f"No image is of {list_examples(absent)}. Balanced accuracy and AUC cover the other classes."
        return [Finding(text)]


def judge(
    probabilities: np.ndarray,
    test: Split,
    class_names: tuple[str, ...],
    majority_class: int,
    baseline: LogisticBaseline | None,
) -> Verdict:
    """Compare a network's predictions with the baselines' on the same images.

    Args:
        probabilities: The network's predictions for the test images, with the shape (N, classes).
        test: The test images, with their classes numbered as the model numbers them.
        class_names: The model's classes.
        majority_class: The class that the majority baseline answers. Some test image must have it.
        baseline: The logistic regression that learned from the network's training images, if it is at hand.

    Returns:
        The verdict.

    Example:
        >>> test = Split(np.zeros((40, 8, 8, 1), np.uint8), np.arange(40) % 2)
        >>> (finding,) = judge(np.eye(2)[test.labels], test, ("cat", "dog"), 0, None).findings()
        >>> finding.text
        'The network beats the baseline of always answering cat.'
    """
    comparison = None
    if baseline is not None:
        baseline_probabilities = baseline.predict(test.images)
        comparison = LogisticComparison(
            diagnose(baseline_probabilities, test.labels, test.groups),
            paired_differences(probabilities, baseline_probabilities, test.labels, test.groups),
        )
    return Verdict(class_names, diagnose(probabilities, test.labels, test.groups), majority_class, comparison)
