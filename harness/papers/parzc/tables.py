"""This module lays out the tables of ParZC's paper, with our figures beside the published ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import SHIPPED_NOTE, starred
from harness.papers.parzc.claims import ABLATION_BENCHMARK, PARZC_TOPIC
from harness.papers.parzc.conditions import conditions_section
from harness.papers.parzc.samples import ADDED, HYBRID, Sample, gather_samples, is_parzc
from harness.report.layout import Citations, Grid, Section, format_difference, format_interval
from harness.report.paper import DASH, PaperDocument
from harness.report.published import Published, published
from harness.report.results import Results
from harness.stats.interval import significant_direction

SUITE = "parzc"
INTRODUCTION = [
    "These are the tables of “ParZC: Parametric Zero-Cost Proxies for Efficient NAS” (Dong et al., arXiv "
    "2402.02105), as nas-harness measures them. A zero-cost proxy scores an untrained network. ParZC learns "
    "to rank networks from a proxy's value at each layer, given the trained accuracies of a few of them, "
    "which are its labels. ParZC† needs no labels: it weights those values by a sine of the depth.",
    "A figure is our measurement unless it is called published. We know the paper only from its abstract, "
    "third-party notes and its first author's code, so few of its own figures can be shown. Our ParZC is far "
    "smaller than the authors'. Brackets hold 95% bootstrap intervals over architectures and seeds.",
]
DASH_NOTE = (
    f"A dash ({DASH}) marks an entry without data: this report did not run it, or no published figure is "
    f"known. The command nas-harness run {SUITE} --tier cpu computes the main entries, and names any "
    "missing data."
)
BENCHMARKS_NOTE = (
    "NB is NAS-Bench. C10, C100 and IN16 are CIFAR-10, CIFAR-100 and ImageNet16-120. AutoFormer and PiT are "
    "ViT-Bench-101's transformers, trained with distillation unless they are called plain."
)
ADDED_NOTE = (
    "NB201 Analog is another group's training of NAS-Bench-201's cells, and SWAP DARTS has the cells that "
    "SWAP-NAS trained. Neither is in the paper."
)
SPLIT_NOTE = (
    "A learned method is scored only on architectures that differ, as functions, from its labels. The "
    "papers' split also scores the equivalent ones, so it is the line to hold against a published figure."
)
LAYER_PROXIES = ("l2_norm", "plain", "grad_norm", "snip", "grasp", "fisher", "synflow", "synflow_bn", "dss")
OTHER_PROXIES = ("jacov", "epe_nas", "nwot", "zen", "zico", "meco", "swap", "az-nas")
METRIC_TITLES = {"kendall": "Kendall's τ", "spearman": "Spearman's ρ"}
EFFECTS = {"better": "raises τ", "worse": "lowers τ", "unclear": "unclear"}
ABLATIONS = {
    "parzc": "ParZC, mixer alone",
    "parzc[loss=mse]": "with the squared error for DiffKendall",
    "parzc[loss=pairwise]": "with the pairwise loss for DiffKendall",
    "parzc[bayesian=False]": "without the Bayesian layers",
    "parzc[mixer=none]": "without mixing between depths",
    HYBRID: "ParZC with graph encoder",
    f"{HYBRID}[proxies=none]": "the graph encoder alone",
}


class Method(NamedTuple):
    """A Method is one line of a table of methods by benchmarks. `name` is its name in a suite."""

    name: str
    title: str
    learns: bool = False
    has_papers_split: bool = False

    def row(self, sample: Sample, labels: int | None) -> Row | None:
        """Return the method's row. `labels` matters only if it learns, and is None if nothing was fitted."""
        if not self.learns:
            return sample.row(self.name)
        if labels is None:
            return None
        find = sample.row_as_published if self.has_papers_split else sample.row
        return find(self.name, labels)


MIXER = Method("parzc", ABLATIONS["parzc"], learns=True)
LEARNED = (
    Method("gp", "Gaussian process (our addition)", learns=True),
    MIXER,
    Method(HYBRID, ABLATIONS[HYBRID], learns=True),
    Method(HYBRID, "ParZC with graph, papers' split", learns=True, has_papers_split=True),
)
METHODS = (
    *(Method(name, name) for name in ("random", "params", "flops", *LAYER_PROXIES, *OTHER_PROXIES)),
    *(Method(f"parzc-dagger:{proxy}", f"ParZC† of {proxy}") for proxy in LAYER_PROXIES),
    *LEARNED,
)


def document(results: Results, claims: Section) -> PaperDocument | None:
    """Lay out ParZC's tables, or return None if no form of ParZC was run on one of their benchmarks.

    Args:
        results: The tables of a report, from any suites.
        claims: The section with the verdicts on the paper's claims.
    """
    samples = gather_samples(results)
    if not any(is_parzc(row) for sample in samples for row in sample.rows):
        return None
    tables = [_main_section(samples), _dagger_section(samples), _labels_section(samples)]
    tables.append(_ablation_section(samples))
    details = [_intervals_section(samples), conditions_section(samples, {method.name for method in METHODS})]
    return PaperDocument(SUITE, PARZC_TOPIC, INTRODUCTION, tables, claims, details)


def _main_section(samples: list[Sample]) -> Section:
    """Return the paper's main table: every method on every benchmark, with both correlations in percent."""
    added = [sample for sample in samples if sample.benchmark.group == ADDED and sample.tables]
    shown = [sample for sample in samples if sample.benchmark.is_main] + added
    citations = Citations()
    lines = []
    for method in METHODS:
        rows = [method.row(sample, sample.labels) for sample in shown]
        if any(rows) or method == MIXER:
            lines.append([method.title, *map(_format_both, rows)])
    lines.append(["ParZC, published", *(_format_both_published(sample, citations) for sample in shown)])
    lines += _size_lines(shown)
    headers = ["Method", *(sample.benchmark.title for sample in shown)]
    grid = Grid("Spearman's ρ / Kendall's τ with trained accuracy, in percent", headers, lines)

    notes = [DASH_NOTE, BENCHMARKS_NOTE]
    if added:
        notes.append(ADDED_NOTE)
    notes.append(SPLIT_NOTE)
    if any(row.shipped for sample in samples for row in sample.rows):
        notes.append(SHIPPED_NOTE)
    return Section("Methods by benchmarks", {}, [grid], notes + citations.numbered(), [])


def _size_lines(samples: list[Sample]) -> list[list[str]]:
    """Return the closing lines of a table of methods by benchmarks, which give each column's size."""
    lines = [["Our labels"], ["Architectures"], ["Tier"]]
    for sample in samples:
        entries = [DASH, DASH, DASH]
        if sample.tables:
            table = sample.tables[0]
            entries = [str(sample.labels or DASH), f"{table.architectures:,}", table.tier]
        for line, entry in zip(lines, entries, strict=True):
            line.append(entry)
    return lines


def _dagger_section(samples: list[Sample]) -> Section:
    """Return each proxy beside its ParZC†, with their paired difference."""
    headers = ["Benchmark and proxy", "Raw τ", "ParZC† τ", "Change in τ", "Change in ρ", "Effect"]
    lines = []
    for sample in samples:
        for proxy in LAYER_PROXIES:
            weighted = sample.row(f"parzc-dagger:{proxy}")
            if weighted is None or weighted.not_applicable:
                continue
            effect = EFFECTS[significant_direction(weighted.kendall_change)]
            taus = [_format(sample.row(proxy), "kendall"), _format(weighted, "kendall")]
            changes = [_format_change(weighted, metric) for metric in METRIC_TITLES]
            lines.append([f"{sample.benchmark.title}: {proxy}", *taus, *changes, effect])
    grid = Grid("Each proxy, raw and reweighted", headers, lines or [[DASH] * len(headers)])
    note = (
        "A change is paired, on the same architectures and weights. The paper's own gains are not known "
        "to us."
    )
    return Section("ParZC† beside the raw proxies", {}, [grid], [note], [])


def _labels_section(samples: list[Sample]) -> Section:
    """Return τ by the number of labels, where several were tried or a figure is published."""
    citations = Citations()
    lines = []
    for sample in samples:
        figure = sample.benchmark.published_parzc("kendall")
        if len(sample.label_counts) < 2 and not figure:
            continue
        published_counts = {figure.labels: figure} if figure else {}
        for labels in sorted({*sample.label_counts, *published_counts}):
            ours = [_format(method.row(sample, labels), "kendall") for method in LEARNED]
            theirs = _format_published(published_counts.get(labels), citations)
            lines.append([sample.benchmark.title, str(labels), *ours, theirs])
    headers = ["Benchmark", "Labels", *(method.title for method in LEARNED), "Published"]
    grid = Grid("Kendall's τ by the number of labels", headers, lines)
    return Section("Learning from few labels", {}, [grid], citations.numbered(), [])


def _ablation_section(samples: list[Sample]) -> Section:
    """Return ParZC with each of its parts replaced or removed, at each number of labels that was ablated."""
    (sample,) = (sample for sample in samples if sample.benchmark.name == ABLATION_BENCHMARK)
    mixer_variants = [name for name in ABLATIONS if name.startswith("parzc[")]
    counts: Sequence[int | None] = sorted({row.labels for row in sample.rows if row.method in mixer_variants})
    lines = []
    for labels in counts or [sample.labels]:
        for name, title in ABLATIONS.items():
            row = sample.row(name, labels) if labels else None
            figures = [_format(row, "kendall"), _format(row, "spearman"), _format_change(row, "kendall")]
            lines.append([title, str(labels or DASH), *figures])
    grid = Grid(
        f"Variants of ParZC on {sample.benchmark.title}",
        ["Variant", "Labels", "τ", "ρ", "Change in τ"],
        lines,
    )
    note = (
        "A change is paired, and is from the mixer alone. That of the graph encoder alone is from ParZC with "
        "graph encoder. No variant is tuned again. The paper's own figures are not known to us."
    )
    return Section("Ablations", {}, [grid], [note], [])


def _intervals_section(samples: list[Sample]) -> Section:
    """Return a table of each correlation for each group of benchmarks that has any data."""
    citations = Citations()
    grids = []
    for group in dict.fromkeys(sample.benchmark.group for sample in samples if sample.tables):
        members = [sample for sample in samples if sample.benchmark.group == group]
        for metric, metric_title in METRIC_TITLES.items():
            methods = [
                method for method in METHODS if any(method.row(sample, sample.labels) for sample in members)
            ]
            columns = {"Method": [method.title for method in methods]}
            for sample in members:
                columns |= dict(_interval_columns(sample, methods, metric, citations))
            if methods:
                grids.append(Grid.of(f"{metric_title} on {group}", columns))
    finding = (
        "These tables give the first table's figures with their intervals, at the same numbers of labels, "
        "and add the other benchmarks that were run. A proxy's published figure is from another paper than "
        "ParZC's, with another sample and protocol."
    )
    return Section("Intervals and published figures", {}, grids, citations.numbered(), [], finding)


def _interval_columns(
    sample: Sample, methods: list[Method], metric: str, citations: Citations
) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and the entries of our column on one benchmark, and of the published one if any."""
    title = sample.benchmark.title
    yield title, [_format(method.row(sample, sample.labels), metric) for method in methods]
    figures = []
    for method in methods:
        if not method.learns:
            figures.append(published(sample.benchmark.name, method.name, metric))
        elif method.has_papers_split and sample.labels:
            figures.append(published(sample.benchmark.name, method.name, metric, sample.labels))
        else:
            figures.append(None)
    if any(figures):
        yield f"{title}, published", [_format_published(figure, citations) for figure in figures]


def _format(row: Row | None, metric: str) -> str:
    """Write a row's τ or ρ with its interval."""
    if row is None:
        return DASH
    if row.not_applicable:
        return "not applicable"
    return starred(format_interval(getattr(row, metric)), row.shipped)


def _format_change(row: Row | None, metric: str) -> str:
    """Write the paired change in τ or ρ from the row's control."""
    change = getattr(row, f"{metric}_change") if row else None
    return starred(format_difference(change), row.shipped) if row and change else DASH


def _format_both(row: Row | None) -> str:
    """Write "ρ / τ" in percent and without intervals, as the paper does."""
    if not (row and row.spearman and row.kendall):
        return _format(row, "kendall")
    return starred(f"{100 * row.spearman.value:z.1f} / {100 * row.kendall.value:z.1f}", row.shipped)


def _format_both_published(sample: Sample, citations: Citations) -> str:
    """Write ParZC's published "ρ / τ" in percent. Its citation also gives its number of labels."""
    tau = sample.benchmark.published_parzc("kendall")
    if tau is None:
        return DASH
    rho = sample.benchmark.published_parzc("spearman")
    rho_text = f"{100 * rho.value:.1f}" if rho else DASH
    return f"{rho_text} / {100 * tau.value:.1f} {citations.cite(f'With {tau.labels} labels. {tau.source}')}"


def _format_published(figure: Published | None, citations: Citations) -> str:
    return f"{figure.value:g} {citations.cite(figure.source)}" if figure else DASH
