"""A search that trains nothing: it scores random cells on one batch, and keeps the best."""

import time

import numpy as np
from pydantic import Field, PrivateAttr

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.execution.machine import busy_core_seconds
from harness.execution.task import plugin_code_among
from harness.optimizers.base import Found, Optimizer, SearchJob
from harness.proxies import PROXIES, Proxy, ProxyName, Score
from harness.spaces.nb201.cell import connected_cells
from harness.training.jobs import Context
from harness.training.rehearsals import ProxyRehearsal, Rehearsal

LARGEST_BATCH = 64


class ZeroCost(Optimizer):
    name = "zero-cost"
    description = "The best of some random cells, by their mean rank under zero-cost proxies on one batch"
    cost = 0.1
    first_options = {"cells", "proxies"}

    cells: int = Field(default=100, ge=2, le=15_000)
    proxies: list[ProxyName] = Field(default=["meco", "nwot"], min_length=1)
    _read: list[Proxy] = PrivateAttr()

    def model_post_init(self, context: object) -> None:
        self._read = [PROXIES[name] for name in dict.fromkeys(self.proxies)]  # A worker lacks users' proxies.

    def __hash__(self) -> int:
        return hash(self.label)

    def parameters(self) -> dict[str, object]:
        return super().parameters() | {"proxy_versions": [proxy.version for proxy in self._read]}

    def rehearsals(self) -> list[Rehearsal]:
        return [ProxyRehearsal(proxy) for proxy in self._read if plugin_code_among(proxy)]

    def find(self, job: SearchJob, context: Context) -> Found:
        import torch
        from scipy.stats import rankdata

        from harness.core.randomness import seeded
        from harness.proxies.engine import score_network
        from harness.training.batches import to_inputs
        from harness.training.classifier import Classifier

        cells = sorted(connected_cells(), key=lambda cell: derive_seed("zero-cost", job.seed, cell))[
            : self.cells
        ]
        # Distinct images, as two alike would make nwot singular.
        drawn = np.random.default_rng(derive_seed("zero-cost batch", job.seed)).permutation(len(job.train))
        distinct = {digest(job.train.images[index]): index for index in drawn[: 10 * LARGEST_BATCH]}
        batch = list(distinct.values())[: min(job.batch_size, LARGEST_BATCH)]
        images, labels = (
            torch.tensor(x[batch], device=context.device) for x in (job.train.images, job.train.labels)
        )

        def score(cell: str) -> list[Score]:
            with seeded(derive_seed("retraining", cell, job.seed)):
                model = Classifier(cell, job.train.images.shape[1:], job.classes, skeleton=job.skeleton)
            scores = score_network(
                model.network.to(context.device),
                to_inputs(images),
                labels,
                self._read,
                job.seed,
                ordinary=True,
            )
            for name, its in scores.items():
                if its.status.breakdown:
                    raise HarnessError(f"{name} failed on {cell} ({its.status}: {its.reason})")
            return list(scores.values())

        score(cells[0])  # Untimed, like the other searches' first pass.
        started, busy, values = time.perf_counter(), busy_core_seconds(), []
        for cell in cells:
            values.append([its.value for its in score(cell)])
            context.update(len(values), len(cells))
        if np.isnan(values).all():
            raise HarnessError(f"no cell has a score under {', '.join(self.proxies)}. Choose other proxies.")
        ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0).mean(1)
        return Found(
            architecture=cells[ranks.argmax()],
            candidates=len(cells),
            seconds=time.perf_counter() - started,
            busy_core_seconds=busy_core_seconds() - busy,
            timed_on=[context.conditions],
        )
