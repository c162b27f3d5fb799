"""A search that trains nothing: it scores random cells on one batch, and keeps the best."""

import time

import numpy as np
from pydantic import Field, PrivateAttr

from harness.core.errors import HarnessError
from harness.execution.machine import busy_core_seconds
from harness.execution.task import plugin_code_among
from harness.optimizers.base import Found, ImageOptimizer, SearchJob
from harness.optimizers.scoring import draw_cells, score_cells, scoring_cost
from harness.proxies import PROXIES, Proxy, ProxyName
from harness.training.jobs import Context, Job
from harness.training.rehearsals import ProxyRehearsal, Rehearsal


class ZeroCost(ImageOptimizer):
    name = "zero-cost"
    description = "The best of some random cells, by their mean rank under zero-cost proxies on one batch"
    cost = 0.1
    options_always_in_key = {"cells", "proxies"}

    cells: int = Field(default=100, ge=2, le=15_000)
    proxies: list[ProxyName] = Field(default=["meco", "nwot"], min_length=1)
    _proxies: list[Proxy] = PrivateAttr()

    def model_post_init(self, context: object) -> None:
        # They are looked up here, because a worker's registry lacks the plug-ins.
        self._proxies = [PROXIES[name] for name in dict.fromkeys(self.proxies)]

    def __hash__(self) -> int:
        """Hash the display name, because pydantic's hash of the fields fails on the list of proxies."""
        return hash(self.label)

    def parameters(self) -> dict[str, object]:
        """Add the proxies' versions to the options in the store key, so a changed proxy searches anew."""
        return super().parameters() | {"proxy_versions": [proxy.version for proxy in self._proxies]}

    def rehearsals(self) -> list[Rehearsal]:
        """Return a rehearsal of each proxy that is a plug-in, to show whether stored searches are stale."""
        return [ProxyRehearsal(proxy) for proxy in self._proxies if plugin_code_among(proxy)]

    def cost_trainings(self, found: Found, job: SearchJob, training: Job) -> float:
        """Return the cost of scoring the cells, in full trainings. `found.candidates` is their number."""
        return scoring_cost(found.candidates, job, training)

    def find(self, job: SearchJob, context: Context) -> Found:
        """Score random cells on one batch, and return the one with the best mean rank under the proxies.

        A failed score ranks last. The record also has the processor time that the whole machine used
        meanwhile, which shows whether other work disturbed the timing.
        """
        from scipy.stats import rankdata

        cells = draw_cells(self.cells, job.seed)
        score_cells(cells[:1], self._proxies, job, context)  # This warm-up is untimed, as in other searches.
        started, busy_before = time.perf_counter(), busy_core_seconds()
        values = [[score.value for score in row] for row in score_cells(cells, self._proxies, job, context)]
        if np.isnan(values).all():
            raise HarnessError(f"no cell has a score under {', '.join(self.proxies)}. Choose other proxies.")
        mean_ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0).mean(1)
        return Found(
            architecture=cells[mean_ranks.argmax()],
            candidates=len(cells),
            seconds=time.perf_counter() - started,
            busy_core_seconds=busy_core_seconds() - busy_before,
            timed_on=[context.conditions],
        )
