"""nas-harness benchmarks methods of neural architecture search. docs/interface.md lists what is public."""

from typing import TYPE_CHECKING, Any

from harness.core.errors import HarnessError
from harness.core.version import __version__
from harness.plugins.decorators import optimizer, proxy, ranker, rule, space

if TYPE_CHECKING:
    from harness.api import (
        benchmark,
        build,
        evaluate,
        fit,
        load_model,
        run,
        sample,
        score,
        score_model,
        search,
    )

__all__ = ["HarnessError", "optimizer", "proxy", "ranker", "rule", "space"]
__all__ += ["benchmark", "build", "evaluate", "fit", "load_model", "run", "sample"]
__all__ += ["score", "score_model", "search"]


def __getattr__(name: str) -> Any:
    """Import a public function on first use, so that the command and its workers start quickly."""
    if name in __all__:
        from harness import api

        return getattr(api, name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
