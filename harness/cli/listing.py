"""This module defines the `list` subcommand."""

from typing import Annotated

import typer

from harness.cli.options import FormatOption, PluginOption
from harness.cli.printing import Format, print_records
from harness.core.errors import unknown_name_error


def list_components(
    kind: Annotated[
        str | None,
        typer.Argument(
            metavar="KIND",
            help="List only one kind: suites, spaces, benchmarks, images (to score proxies on), datasets "
            "(to train on), methods (proxies, rankers and sequential optimizers) or searches "
            "(all optimizers).",
        ),
    ] = None,
    plugins: PluginOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """List the names that suites and commands accept."""
    from harness.plugins.loading import plugged_in

    with plugged_in(plugins or ()):
        descriptions = _describe_components()
    if kind is not None:
        if kind not in descriptions:
            raise unknown_name_error("kind", kind, descriptions)
        descriptions = {kind: descriptions[kind]}
    records = [
        {"kind": listed_kind, "name": name, "description": description}
        for listed_kind, components in descriptions.items()
        for name, description in components.items()
    ]
    print_records(records, output_format)


def _describe_components() -> dict[str, dict[str, str]]:
    """Return the description of everything that has a name, by kind and then by name."""
    from harness.data.benchmarks.registry import BENCHMARKS
    from harness.data.images.datasets import DATASETS
    from harness.data.images.image_sets import IMAGE_SETS
    from harness.experiments.suite.includes import read_parts, shipped_suites
    from harness.optimizers import OPTIMIZERS
    from harness.spaces import SPACES

    return {
        "suites": {name: read_parts(file)[0].header.description for name, file in shipped_suites().items()},
        "spaces": {name: space.description for name, space in SPACES.items()},
        "benchmarks": {name: benchmark.description for name, benchmark in BENCHMARKS.items()},
        "images": {name: images.description for name, images in IMAGE_SETS.items()},
        "datasets": {name: dataset.description for name, dataset in DATASETS.items()},
        "methods": _describe_methods(),
        "searches": {name: optimizer.description for name, optimizer in OPTIMIZERS.items()},
    }


def _describe_methods() -> dict[str, str]:
    """Return the description of each proxy, ranker and sequential optimizer, by name.

    A proxy has no description of its own. It is described by its source, and by whether it gives a value for
    each node. Only a plug-in's may or may not, which is `Nodes.IF_GIVEN`.
    """
    from harness.optimizers import OPTIMIZERS
    from harness.proxies import PROXIES, Nodes
    from harness.rankers import RANKERS

    proxy_types = {Nodes.NONE: "Whole-network", Nodes.IF_GIVEN: "Plug-in"}
    descriptions = {}
    for proxy in PROXIES.values():
        proxy_type = proxy_types.get(proxy.nodes, "Node-wise")
        descriptions[proxy.name] = f"{proxy_type} proxy ({proxy.source})"
    for name, ranker in RANKERS.items():
        descriptions[name] = ranker.description
    for name, optimizer in OPTIMIZERS.items():
        if optimizer.is_sequential:
            descriptions[name] = optimizer.description
    return descriptions
