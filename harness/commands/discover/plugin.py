"""This module writes a formula as the source code of a plug-in file."""

import json
import textwrap

from harness.rankers.expressions import REDUCTIONS, TINY, Expression

SAFE_FUNCTIONS = {"log": f"np.log(np.abs(x) + {TINY})", "sqrt": "np.sqrt(np.abs(x))"}
"""In a formula, these functions take the absolute value first, so the plug-in must define them."""
NUMPY_FUNCTIONS = ("abs", "exp", "tanh", *REDUCTIONS)


def plugin_source(expression: Expression, kendall: float) -> str:
    """Return a Python module that registers the formula as the proxy `discovered`.

    The code is written from the parsed formula, so none of a language model's raw text can end up in it.
    `kendall` is the formula's τ on the architectures that it was fitted to, and goes in the docstring.

    The formula's statistics are proxies with a value for each node, which the plug-in computes by
    `harness.score_model`. `depth` runs from 0 at the first node to 1 at the last.
    """
    formula = expression.text
    docstring = (
        f"Found by `nas-harness discover`. Its Kendall is {kendall:.3f} on the architectures that "
        "it was fitted to, which flatters it. A variable has a value for each convolution and linear layer."
    )
    numpy_imports = sorted(name for name in NUMPY_FUNCTIONS if f"{name}(" in formula)
    lines = [
        f'"""{textwrap.fill(docstring, 100)}\n"""',
        "",
        "import numpy as np",
        f"from numpy import {', '.join(numpy_imports)}",
        "",
        "import harness",
    ]
    for name, body in SAFE_FUNCTIONS.items():
        if f"{name}(" in formula:
            lines += ["", "", f"def {name}(x):", f"    return {body}"]

    statistics = expression.statistics
    lines += [
        "",
        "",
        "@harness.proxy",
        "def discovered(model, inputs, targets, seed=0):",
        f"    scores = harness.score_model(model, inputs, targets, {json.dumps(statistics)}, seed=seed)",
        "    if any(score.status.is_transient for score in scores.values()):",
        '        raise OSError("a statistic broke down")  # It is tried again, and not stored.',
        "    if any(score.nodes is None for score in scores.values()):",
        "        return np.nan",
    ]
    lines += [f'    {name} = scores["{name}"].nodes' for name in statistics]
    if "depth" in expression.variables:
        lines.append(f"    depth = np.linspace(0, 1, len({statistics[0]}))")
    lines.append(f"    return {formula}")
    return "\n".join(lines) + "\n"
