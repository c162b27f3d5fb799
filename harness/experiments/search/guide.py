"""This module explains how to read a search table. It leaves out whatever the table does not show."""

from harness.experiments.search.data import SearchData

ACCURACY = (
    "In a search table, accuracy and AUC follow MedMNIST's protocol: they are measured once on the test "
    "split, with the weights that the training kept. The figure after ± is the standard deviation over "
    "seeds, and brackets hold 95% Student intervals over test images and seeds. A failed run is counted, and "
    "left out of the means. A cell is written as the operations that enter each of its three vertices, in "
    "order."
)
BASELINES = (
    "A search has shown something only if it beats a random cell. The majority baseline always predicts the "
    "commonest class. A method that is not shown to beat that baseline is not compared with any other."
)
CONTROL = (
    "A zeroth-order method must also beat its control, which is the same search with a random sign in place "
    "of its signal."
)
PASSES = "A pass is one forward and backward run of the supernet."
TRIALS = "A trial is one training that a sequential method asks for."
COST = (
    "A search's cost in full trainings is its multiply-accumulates, divided by those of training the space's "
    "mean network."
)
PERCENTILES = (
    "In a search on images, a percentile is the share of random cells, trained in the same way, that a found "
    "cell beats on the test split. Chance is 50, a failed run counts as 0, and the interval is over seeds "
    "and random cells. Each method is also compared with a random search, which trains random cells until it "
    "has spent the method's search time, and keeps the best on the validation split."
)


def reading_guide(table: SearchData) -> list[str]:
    """Return the paragraphs that explain what the table shows."""
    searches = [found for row in table.rows for found in row.searches]
    is_needed = {
        ACCURACY: True,
        BASELINES: True,
        CONTROL: any(row.control for row in table.rows),
        PASSES: any(found.passes for found in searches),
        TRIALS: any(found.trials for found in searches),
        COST: any(row.searches and row.cost_trainings is not None for row in table.rows),
        PERCENTILES: table.has_percentiles,
    }
    return [paragraph for paragraph, needed in is_needed.items() if needed]
