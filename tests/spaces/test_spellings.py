"""Architectures as the field's libraries print or return them."""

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
from harness.data.tables.grid import cell_text
from harness.data.tables.sheet import sheet_of
from harness.data.tables.truth import read_truth
from harness.experiments.suite.includes import read_parts
from harness.rankers import Evidence
from harness.rankers.score_file import ScoreColumn
from harness.spaces import SPACES
from harness.spaces.nb201.cell import CANDIDATES, to_text
from harness.spaces.printed import text_of

CELL = "|avg_pool_3x3~0|+|skip_connect~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_1x1~2|"
CODES = np.array([4, 0, 3, 1, 4, 3])
MATRIX, OPS = np.array([[0, 1, 1], [0, 0, 1], [0, 0, 0]]), ["input", "conv3x3-bn-relu", "output"]
GRAPH = {"matrix": MATRIX.tolist(), "ops": OPS}
Genotype = namedtuple("Genotype", "normal normal_concat reduce reduce_concat")
PAIRS = [("sep_conv_3x3", 0), ("skip_connect", 1), ("max_pool_3x3", 0), ("none", 2)]
GENOTYPE = Genotype(PAIRS, range(2, 4), PAIRS, [2, 3])
FIELDS = {"normal": PAIRS, "normal_concat": [2, 3], "reduce": PAIRS, "reduce_concat": [2, 3]}
DARTS = {"genotype": FIELDS, "width": 16, "depth": 5}
SPELLINGS = [
    *(("nb201", CELL, codes) for codes in (tuple(CODES), tuple(CODES.tolist()), '"(4,0,3,1,4,3)"')),
    *(
        ("nb201", CELL, its)
        for its in (repr(CELL), {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": CELL})
    ),
    ("nb201", CELL, np.array([[0, 0, 0, 0], [4, 0, 0, 0], [1, 0, 0, 0], [2, 4, 2, 0]], float)),
    ("nb101", GRAPH, {"matrix": MATRIX * 1.0, "ops": np.array(OPS)}),
    ("nb101", GRAPH, {"matrix": (MATRIX * 1.0).tolist(), "ops": tuple(OPS)}),
    ("nb101", GRAPH, {"matrix": MATRIX > 0, "ops": OPS}),
    (
        "nb101",
        GRAPH,
        {"module_adjacency": MATRIX.astype(np.int8), "module_operations": OPS, "test_accuracy": 0.9},
    ),
    *(
        ("nb101", GRAPH, its)
        for its in ([MATRIX, OPS], f"[{MATRIX * 1.0}, {OPS}]", (*MATRIX.ravel(), 0, 4, 1))
    ),
    ("nb101", GRAPH, SimpleNamespace(matrix=MATRIX, ops=OPS)),
    *(("nds", DARTS, its) for its in (GENOTYPE, f"DARTS_V2 = {GENOTYPE}", FIELDS)),
    *(
        ("nds", DARTS, GENOTYPE._replace(normal=[(*pair, weight) for pair in PAIRS]))
        for weight in (0.31, -0.5, np.float32(0.31), torch.tensor(0.31, requires_grad=True) * 1)
    ),
    ("nds", DARTS, FIELDS | {"normal": [tuple((*pair, 0.3) for pair in PAIRS[n : n + 2]) for n in (0, 2)]}),
    ("nds", DARTS, FIELDS | {"normal": [(name, 2 + n // 2, x) for n, (name, x) in enumerate(PAIRS)]}),
    ("nds", DARTS, f"Genotype{tuple(GENOTYPE)}"),
    ("nds", DARTS, DARTS | {"aux": True, "drop_prob": 0.2}),
    ("nds", DARTS, GENOTYPE._replace(normal=[PAIRS[:2], PAIRS[2:]])),
    *(
        ("nds", DARTS | {"depth": 8}, DARTS | {"depth": 8, "genotype": its})
        for its in (GENOTYPE, str(GENOTYPE))
    ),
]


@pytest.mark.parametrize(("space", "plain", "spelling"), SPELLINGS)
@pytest.mark.parametrize("as_text", [text_of, cell_text])
def test_every_spelling_is_the_same_architecture(space, plain, spelling, as_text):
    expected = plain if isinstance(plain, str) else json.dumps(plain, separators=(",", ":"))
    assert SPACES[space].canonical(as_text(spelling)) == expected


def test_xautodls_structure_is_read():
    cells = pytest.importorskip(
        "xautodl.models.cell_searchs.genotypes", reason="needs `pip install --no-deps xautodl`"
    )
    structure = cells.Structure.str2structure(CELL)
    assert {SPACES["nb201"].canonical(str(its)) for its in (structure, structure.nodes)} == {CELL}


OWN_CODES = [4, 1, 0, 2, 4, 2]
"""CELL in NAS-Bench-201's own order."""


def test_the_official_order_is_that_of_xautodls_supernet():
    search = pytest.importorskip(
        "xautodl.models.cell_searchs", reason="needs `pip install --no-deps xautodl`"
    )
    operations = pytest.importorskip("xautodl.models.cell_operations").NAS_BENCH_201
    supernet = search.TinyNetworkDarts(2, 1, 4, 2, operations, False, False)
    for codes in np.random.default_rng(0).integers(5, size=(20, 6)):
        supernet.arch_parameters.data = torch.eye(5)[codes]
        assert SPACES["nb201"].canonical(f"official:{codes}") == supernet.genotype().tostr()


@pytest.mark.parametrize(
    "write",
    [
        *(
            list,
            np.array,
            torch.tensor,
            lambda codes: np.array(codes, float),
            lambda codes: repr(np.array(codes)),
        ),
        *(lambda codes, mark=mark: mark.join(map(str, codes)) for mark in ("", " ", "-", ",", ", ")),
    ],
)
def test_six_codes_need_their_order(write):
    canonical = SPACES["nb201"].canonical
    own, naslib = (text_of(write(codes)) for codes in (OWN_CODES, CODES.tolist()))
    with pytest.raises(harness.HarnessError, match=r"NASLib's order.*NAS-Bench-201's own order") as refusal:
        canonical(own)
    assert (
        canonical(re.search("'(official:.*?)'", str(refusal.value))[1])
        == canonical(f"NASLib: {naslib}")
        == CELL
    )


def test_every_way_in_refuses_six_codes_and_takes_the_remedy():
    codes = np.random.default_rng(0).integers(1, 5, size=(5, 6)).tolist()
    cells = [to_text([CANDIDATES[code] for code in row]) for row in codes]
    truth = pd.DataFrame({"arch": cells, "accuracy": range(90, 95)})
    space, fitted = SPACES["nb201"], harness.fit(truth)

    def given(frame):
        frame.to_csv("scores.csv")
        return (
            ScoreColumn(file="scores.csv", column="accuracy", title="x")
            .rank(Evidence(space, cells, {}), 0)
            .tolist()
        )

    def listed(archs):
        Path("list.txt").write_text("\n".join(map(str, archs)))
        return read_architectures(space, [], [Path("list.txt")])

    by_table = [given, lambda frame: read_truth(sheet_of(frame, "truth")).accuracies.to_dict()]
    by_list = [
        listed,
        lambda archs: read_architectures(space, list(map(str, archs)), []),
        lambda archs: fitted.predict(archs).tolist(),
        lambda archs: fitted.predict(archs[0]).tolist(),
        lambda archs: str(harness.build("nb201", archs[0])),
    ]
    coded = truth.assign(arch=codes)
    for ways, ambiguous, settled, plain in (
        (by_table, coded, coded.rename(columns={"arch": "arch_official"}), truth),
        (by_list, codes, [f"official:{row}" for row in codes], cells),
    ):
        for way in ways:
            with pytest.raises(harness.HarnessError, match=r"official:.*arch_official"):
                way(ambiguous)
            assert way(settled) == way(plain)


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
    assert SPACES["nds"].finder(sized[:1])(str(GENOTYPE)) == sized[0]
    with pytest.raises(harness.HarnessError, match="several sizes"):
        SPACES["nds"].finder(sized)(str(GENOTYPE))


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
    assert space.sizes(arch, 10) == (sum(map(torch.numel, model.parameters())), counter.get_total_flops() / 2)
    assert ("head_dim" in arch) == ("embed_dim" in keys)
