"""A formula as a plug-in file."""

import textwrap

from harness.rankers.expressions import REDUCTIONS, TINY, Expression

OWN_FUNCTIONS = {"log": f"np.log(np.abs(x) + {TINY})", "sqrt": "np.sqrt(np.abs(x))"}
FROM_NUMPY = ("abs", "exp", "tanh", *REDUCTIONS)


def plugin_source(expression: Expression, kendall: float) -> str:
    """It is written from the parsed formula, so it holds no other text of a model's."""
    text, statistics = expression.text, expression.statistics
    about = (
        f"Found by `nas-harness discover`. Its Kendall is {kendall:.3f} on the architectures that "
        "it was fitted to, which flatters it. A variable has a value for each convolution and linear layer."
    )
    used = sorted(name for name in FROM_NUMPY if f"{name}(" in text)
    lines = [
        '"""' + textwrap.fill(about, 100) + '\n"""',
        "",
        "import numpy as np",
        f"from numpy import {', '.join(used)}",
    ]
    lines += ["", "import harness"]
    for name, body in OWN_FUNCTIONS.items():
        lines += ["", "", f"def {name}(x):", f"    return {body}"] * (f"{name}(" in text)
    lines += ["", "", "@harness.proxy", "def discovered(model, inputs, targets, seed=0):"]
    lines += [
        f"    scores = harness.score_model(model, inputs, targets, {statistics}, seed=seed)".replace("'", '"')
    ]
    lines += [
        "    if any(score.status.is_transient for score in scores.values()):",
        '        raise OSError("a statistic broke down")  # It is tried again, and not stored.',
    ]
    lines += ["    if any(score.nodes is None for score in scores.values()):", "        return np.nan"]
    lines += [f'    {name} = scores["{name}"].nodes' for name in statistics]
    lines += [f"    depth = np.linspace(0, 1, len({statistics[0]}))"] * ("depth" in expression.variables)
    return "\n".join([*lines, f"    return {text}", ""])
