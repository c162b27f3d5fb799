"""Every space must read architectures as the field's libraries print or return them."""

import json
import re
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import harness
from harness.commands.score import read_architectures
from harness.data.tables.grid import field_text
from harness.data.tables.sheet import sheet_from_frame
from harness.data.tables.truth import read_truth
from harness.experiments.suite.includes import read_parts
from harness.rankers import Evidence
from harness.rankers.score_file import ScoreColumn
from harness.spaces import SPACES
from harness.spaces.nb201.cell import CANDIDATES, to_text
from harness.spaces.printed import architecture_text

CELL = "|avg_pool_3x3~0|+|skip_connect~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_1x1~2|"
NASLIB_CODES = np.array([4, 0, 3, 1, 4, 3])
OFFICIAL_CODES = [4, 1, 0, 2, 4, 2]
"""Both lists of codes stand for CELL, each in its own convention."""
MATRIX = np.array([[0, 1, 1], [0, 0, 1], [0, 0, 0]])
OPS = ["input", "conv3x3-bn-relu", "output"]
GRAPH = {"matrix": MATRIX.tolist(), "ops": OPS}
Genotype = namedtuple("Genotype", "normal normal_concat reduce reduce_concat")
PAIRS = [("sep_conv_3x3", 0), ("skip_connect", 1), ("max_pool_3x3", 0), ("none", 2)]
GENOTYPE = Genotype(PAIRS, range(2, 4), PAIRS, [2, 3])
FIELDS = {"normal": PAIRS, "normal_concat": [2, 3], "reduce": PAIRS, "reduce_concat": [2, 3]}
DARTS = {"genotype": FIELDS, "width": 16, "depth": 5}
DEEPER_DARTS = DARTS | {"depth": 8}


def with_edge_weights(weight):
    """Return GENOTYPE with a third value on each edge of its normal cell, as xautodl writes it."""
    return GENOTYPE._replace(normal=[(*pair, weight) for pair in PAIRS])


NB201_SPELLINGS = [
    tuple(NASLIB_CODES),
    tuple(NASLIB_CODES.tolist()),
    '"(4,0,3,1,4,3)"',
    repr(CELL),
    {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": CELL},
    np.array([[0, 0, 0, 0], [4, 0, 0, 0], [1, 0, 0, 0], [2, 4, 2, 0]], float),
]
NB101_SPELLINGS = [
    {"matrix": MATRIX.astype(float), "ops": np.array(OPS)},
    {"matrix": MATRIX.astype(float).tolist(), "ops": tuple(OPS)},
    {"matrix": MATRIX.astype(bool), "ops": OPS},
    {"module_adjacency": MATRIX.astype(np.int8), "module_operations": OPS, "test_accuracy": 0.9},
    [MATRIX, OPS],
    f"[{MATRIX.astype(float)}, {OPS}]",
    (*MATRIX.ravel(), 0, 4, 1),
    SimpleNamespace(matrix=MATRIX, ops=OPS),
]
WEIGHTED_EDGES = with_edge_weights(0.3).normal
NDS_SPELLINGS = [
    GENOTYPE,
    f"DARTS_V2 = {GENOTYPE}",
    f"Genotype{tuple(GENOTYPE)}",
    FIELDS,
    with_edge_weights(0.31),
    with_edge_weights(-0.5),
    with_edge_weights(np.float32(0.31)),
    with_edge_weights(torch.tensor(0.31, requires_grad=True).clone()),  # This prints with its grad_fn.
    GENOTYPE._replace(normal=[PAIRS[:2], PAIRS[2:]]),
    FIELDS | {"normal": [tuple(WEIGHTED_EDGES[:2]), tuple(WEIGHTED_EDGES[2:])]},
    FIELDS | {"normal": [(name, 2 + position // 2, source) for position, (name, source) in enumerate(PAIRS)]},
    DARTS | {"aux": True, "drop_prob": 0.2},
]
SPELLINGS = [
    *(("nb201", CELL, spelling) for spelling in NB201_SPELLINGS),
    *(("nb101", GRAPH, spelling) for spelling in NB101_SPELLINGS),
    *(("nds", DARTS, spelling) for spelling in NDS_SPELLINGS),
    ("nds", DEEPER_DARTS, DEEPER_DARTS | {"genotype": GENOTYPE}),
    ("nds", DEEPER_DARTS, DEEPER_DARTS | {"genotype": str(GENOTYPE)}),
]


@pytest.mark.parametrize(("space", "plain", "spelling"), SPELLINGS)
@pytest.mark.parametrize("as_text", [architecture_text, field_text])
def test_every_spelling_is_the_same_architecture(space, plain, spelling, as_text):
    expected = plain if isinstance(plain, str) else json.dumps(plain, separators=(",", ":"))
    assert SPACES[space].canonical(as_text(spelling)) == expected


def test_xautodls_structure_is_read():
    genotypes = pytest.importorskip(
        "xautodl.models.cell_searchs.genotypes", reason="needs `pip install --no-deps xautodl`"
    )
    structure = genotypes.Structure.str2structure(CELL)
    assert SPACES["nb201"].canonical(str(structure)) == CELL
    assert SPACES["nb201"].canonical(str(structure.nodes)) == CELL


def test_the_official_order_is_that_of_xautodls_supernet():
    search = pytest.importorskip(
        "xautodl.models.cell_searchs", reason="needs `pip install --no-deps xautodl`"
    )
    operations = pytest.importorskip("xautodl.models.cell_operations").NAS_BENCH_201
    supernet = search.TinyNetworkDarts(2, 1, 4, 2, operations, False, False)
    for codes in np.random.default_rng(0).integers(5, size=(20, 6)):
        supernet.arch_parameters.data = torch.eye(5)[codes]
        assert SPACES["nb201"].canonical(f"official:{codes}") == supernet.genotype().tostr()


def joined_by(separator):
    return lambda codes: separator.join(map(str, codes))


@pytest.mark.parametrize(
    "write",
    [
        list,
        np.array,
        torch.tensor,
        lambda codes: np.array(codes, float),
        lambda codes: repr(np.array(codes)),
        *map(joined_by, ("", " ", "-", ",", ", ")),
    ],
)
def test_six_codes_need_their_order(write):
    canonical = SPACES["nb201"].canonical
    official_text = architecture_text(write(OFFICIAL_CODES))
    naslib_text = architecture_text(write(NASLIB_CODES.tolist()))
    with pytest.raises(harness.HarnessError, match=r"NASLib's order.*NAS-Bench-201's own order") as refusal:
        canonical(official_text)
    suggested_remedy = re.search("'(official:.*?)'", str(refusal.value))[1]
    assert canonical(suggested_remedy) == CELL
    assert canonical(f"NASLib: {naslib_text}") == CELL


def test_every_way_in_refuses_six_codes_and_takes_the_remedy():
    codes = np.random.default_rng(0).integers(1, 5, size=(5, 6)).tolist()
    cells = [to_text([CANDIDATES[code] for code in row]) for row in codes]
    truth = pd.DataFrame({"arch": cells, "accuracy": range(90, 95)})
    space = SPACES["nb201"]
    predictor = harness.fit(truth)

    def read_as_score_file(frame):
        frame.to_csv("scores.csv")
        ranker = ScoreColumn(file="scores.csv", column="accuracy", title="x")
        return ranker.rank(Evidence(space, cells, {}), 0).tolist()

    def read_as_truth(frame):
        return read_truth(sheet_from_frame(frame, "truth")).accuracies.to_dict()

    def read_as_text_file(archs):
        Path("list.txt").write_text("\n".join(map(str, archs)))
        return read_architectures(space, [], [Path("list.txt")])

    def check(read, ambiguous, with_order, plain):
        """Check that `read` refuses the ambiguous input, and takes the remedied one like the plain one."""
        with pytest.raises(harness.HarnessError, match=r"official:.*arch_official"):
            read(ambiguous)
        assert read(with_order) == read(plain)

    coded_truth = truth.assign(arch=codes)
    for read_table in (read_as_score_file, read_as_truth):
        check(read_table, coded_truth, coded_truth.rename(columns={"arch": "arch_official"}), truth)

    list_readers = [
        read_as_text_file,
        lambda archs: read_architectures(space, list(map(str, archs)), []),
        lambda archs: predictor.predict(archs).tolist(),
        lambda archs: predictor.predict(archs[0]).tolist(),
        lambda archs: str(harness.build("nb201", archs[0])),
    ]
    for read_list in list_readers:
        check(read_list, codes, [f"official:{row}" for row in codes], cells)


def test_autoformers_flat_candidate_is_read_only_where_its_ratios_show():
    canonical = SPACES["autoformer"].canonical
    with pytest.raises(harness.HarnessError, match="ambiguous") as refusal:
        canonical("(2, 3, 4, 4, 4, 192)")
    readings = list(map(canonical, re.findall(r"\{.*?\}", str(refusal.value))))
    assert readings == [canonical("(2, 3.0, 4.0, 4, 4, 192)"), canonical("(2, 4.0, 4.0, 3, 4, 192)")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", f"# mine\n{CELL}\n\n(4, 0, 3, 1, 4, 3)"),
        ("a.csv", f'arch\n{CELL}\n"(4, 0, 3, 1, 4, 3)"'),
        ("a.csv", f'score,net\n0.9,{CELL}\n0.8,"(4, 0, 3, 1, 4, 3)"'),
        ("a.json", json.dumps([CELL, CELL], indent=1)),
        ("a.json", json.dumps([{"arch": CELL}] * 2)),
    ],
    ids=range(5),
)
def test_a_list_of_architectures_may_be_a_table(name, text):
    Path(name).write_text(text)
    assert read_architectures(SPACES["nb201"], [], [Path(name)]) == [CELL, CELL]


def test_a_mistyped_first_line_is_not_taken_for_a_header():
    Path("a.txt").write_text(f"{CELL.replace('none', 'nine')}\n{CELL}")
    with pytest.raises(harness.HarnessError, match=r"line 1: .*nine"):
        read_architectures(SPACES["nb201"], [], [Path("a.txt")])


def test_a_suite_keeps_leading_zeros_and_pasted_spaces():
    Path("a.yaml").write_text("description:\narchitectures:\xa0[00000012, 02012100]", encoding="utf-8")
    (part,) = read_parts(Path("a.yaml"))
    assert part.keys == {"architectures": ["00000012", "02012100"]}


def test_the_official_index_is_the_order_of_the_official_table(data_file):
    official = pd.read_csv(data_file("nats_bench.csv")).ArchitectureString
    assert [SPACES["nb201"].canonical(str(index)) for index in official.index] == list(official)
    with pytest.raises(harness.HarnessError, match="0 to 15624"):
        harness.build("nb201", 15_625)


@pytest.mark.parametrize("space", SPACES)
def test_nothing_is_run(space):
    for text in ("open('made', 'w')", "Genotype(normal=open('made', 'w'))", "array(range(10**12))"):
        with pytest.raises(harness.HarnessError):
            SPACES[space].canonical(text)
    assert not Path("made").exists()


KEYS = st.sampled_from([*FIELDS, *DARTS, *GRAPH, "arch_str", "embed_dim", "C"])
VALUES = st.recursive(
    st.integers(-1, 5) | st.floats() | st.none() | st.sampled_from(OPS),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(st.sampled_from(list(SPACES.values())), VALUES)
def test_any_value_is_an_architecture_or_a_clear_error(space, value):
    try:
        arch = space.canonical(json.dumps(value))
    except harness.HarnessError as error:
        assert str(error)
    else:
        assert space.canonical(arch) == arch


def test_a_genotype_alone_takes_its_size_from_the_truth():
    sized = [SPACES["nds"].canonical(json.dumps(DARTS | {"width": width})) for width in (24, 32)]
    assert SPACES["nds"].make_resolver(sized[:1])(str(GENOTYPE)) == sized[0]
    with pytest.raises(harness.HarnessError, match="several sizes"):
        SPACES["nds"].make_resolver(sized)(str(GENOTYPE))


@pytest.mark.parametrize(
    ("keys", "widths"),
    [
        ({"hidden_dim": 528, "depth": 2, "num_heads": [9, 10]}, [576, 640]),
        ({"hidden_dim": 384, "depth": 2, "num_heads": [6, 7]}, [384, 448]),
        ({"hidden_dim": 216, "depth": 2, "num_heads": [3, 4]}, [216, 216]),
        ({"embed_dim": [216, 216], "layer_num": 2, "num_heads": [3, 4]}, [192, 256]),
    ],
)
def test_autoformers_own_heads_have_a_size_of_64(keys, widths):
    space = SPACES["autoformer"]
    arch = space.canonical(str(keys | {"mlp_ratio": [3, 3.5]}))
    model = harness.build("autoformer", arch)
    assert [block.qkv.out_features // 3 for block in model.blocks[::2]] == widths
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, 224, 224))
    sizes = space.sizes(arch, 10)
    assert sizes.params == sum(weight.numel() for weight in model.parameters())
    assert sizes.flops == counter.get_total_flops() / 2  # torch counts a multiply-accumulate as two.
    assert ("head_dim" in arch) == ("embed_dim" in keys)
