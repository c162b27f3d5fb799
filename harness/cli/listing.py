"""`list`."""

from typing import Annotated

import typer

from harness.cli.options import Format, FormatOption, PluginOption, print_records
from harness.core.errors import unknown


def list_components(
    context: typer.Context,
    kind: Annotated[
        str | None,
        typer.Argument(
            help="suites, spaces, benchmarks, images, datasets, methods or searches. [default: all]"
        ),
    ] = None,
    plugin: PluginOption = None,
    style: FormatOption = Format.TABLE,
) -> None:
    """Show the names that suites and commands accept."""
    from harness.data.benchmarks.registry import BENCHMARKS
    from harness.data.images.datasets import DATASETS
    from harness.data.images.image_sets import IMAGE_SETS
    from harness.experiments.suite.includes import read_parts, shipped_suites
    from harness.optimizers import OPTIMIZERS
    from harness.optimizers.sequential import SEQUENTIAL
    from harness.plugins.loading import plugged_in
    from harness.proxies import PROXIES, Nodes
    from harness.rankers import RANKERS
    from harness.spaces import SPACES

    context.with_resource(plugged_in(plugin or ()))
    kinds = {Nodes.NONE: "Whole-network", Nodes.IF_GIVEN: "Your own"}
    proxies = {
        proxy.name: f"{kinds.get(proxy.nodes, 'Node-wise')} proxy ({proxy.source})"
        for proxy in PROXIES.values()
    }
    descriptions = {
        "suites": {name: read_parts(file)[0].header.description for name, file in shipped_suites().items()},
        "spaces": {name: space.description for name, space in SPACES.items()},
        "benchmarks": {name: benchmark.description for name, benchmark in BENCHMARKS.items()},
        "images": {name: images.description for name, images in IMAGE_SETS.items()},
        "datasets": {name: dataset.description for name, dataset in DATASETS.items()},
        "methods": proxies | {name: ranker.description for name, ranker in (RANKERS | SEQUENTIAL).items()},
        "searches": {name: searcher.description for name, searcher in OPTIMIZERS.items()},
    }
    if kind is not None and kind not in descriptions:
        raise unknown("kind", kind, descriptions)
    records = [
        {"kind": group, "name": name, "description": description}
        for group in ([kind] if kind else descriptions)
        for name, description in descriptions[group].items()
    ]
    print_records(records, style)
