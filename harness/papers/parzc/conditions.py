"""This module says under which conditions each column of ParZC's tables was measured."""

from collections import defaultdict
from collections.abc import Container

from harness.papers.parzc.samples import Sample
from harness.report.layout import Section, comma_list, joined_with_and


def conditions_section(samples: list[Sample], methods: Container[str]) -> Section:
    """Describe each benchmark that was run. `methods` names the rows that the tables show."""
    protocol = {sample.benchmark.title: _describe(sample, methods) for sample in samples if sample.tables}
    return Section("Conditions", protocol, [], [], [])


def _describe(sample: Sample, methods: Container[str]) -> str:
    """Give one benchmark's truth, sample, batches, seeds, failures and hardware, in a paragraph."""
    table = sample.tables[0]  # All of a sample's tables have the same protocol.
    rows = [row for row in sample.rows if row.method in methods]
    suites = joined_with_and(f"{table.suite} (tier {table.tier})" for table in sample.tables)
    sentences = [
        f"The truth is {table.truth}.",
        f"We rank {table.architectures:,} of the {table.population:,} architectures of {table.benchmark}, "
        f"in {suites}.",
        f"Proxies read a batch of {table.batch_size} ({table.images}).",
    ]
    methods_by_batch_size = defaultdict(list)
    for row in rows:
        if row.batch_size and row.batch_size != table.batch_size:
            methods_by_batch_size[row.batch_size].append(row.method)
    for batch_size, names in methods_by_batch_size.items():
        sentences.append(f"The batch is {batch_size} for {joined_with_and(dict.fromkeys(names))}.")
    sentences.append(f"Seeds of the weights: {comma_list(table.proxy_seeds)}.")
    if table.init != "default":
        sentences.append(f"The weights are drawn by {table.init}, and not in the space's own way.")
    if table.batch_seeds:
        sentences.append(f"Seeds of the batch: {comma_list(table.batch_seeds)}.")
    if sample.labels:
        held_out = min(row.n for row in sample.rows if row.labels == sample.labels)
        sentences.append(f"Seeds of the labels: {comma_list(table.seeds)}.")
        sentences.append(f"With {sample.labels} labels, at least {held_out:,} architectures are scored.")
    failures = {row.method: row.failed for row in rows if row.failed and not row.not_applicable}
    if failures:
        counts = comma_list(f"{count} for {method}" for method, count in failures.items())
        sentences.append(f"Failed scores rank last: {counts}.")
    machines = dict.fromkeys(machine for table in sample.tables for machine in table.machines)
    sentences.append(f"Computed on {'; '.join(machines)}.")
    if any(row.shipped for row in sample.rows):
        sentences.append("The starred figures rest on results that came with the package.")
    elif not any(table.from_reference for table in sample.tables):
        sentences.append("No figure rests on results that came with the package.")
    return " ".join(sentences)
