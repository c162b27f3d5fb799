"""These tests cover the methods that a space inherits, and the space of architectures that are only names."""

import math

import numpy as np
import pytest

from harness import HarnessError
from harness.spaces import SPACES, base
from harness.spaces.names import NamesOnlySpace


def test_a_large_space_proposes_mutants_of_each_parent_in_turn_and_then_random_architectures(monkeypatch):
    monkeypatch.setattr(base, "CANDIDATES_PER_KIND", 3)
    space = SPACES["pit"]
    monkeypatch.setattr(space, "mutate", lambda parent, rng: f"child of {parent}")
    candidates = space.candidates(["a", "b"], np.random.default_rng(0))
    rng = np.random.default_rng(0)
    assert candidates[:3] == ["child of a", "child of b", "child of a"]
    assert candidates[3:] == [space.sample(rng) for _ in range(3)]


def test_names_have_genes_and_the_sizes_that_the_table_gives_but_no_network():
    space = NamesOnlySpace({"wide-net 2.5": 1000.0})
    assert space.genes(space.canonical("wide-net 2.5")) == [["wide", "net", "2.5"]]
    assert space.sizes("wide-net 2.5", 10).params == 1000
    assert math.isnan(space.sizes("other", 10).params)
    with pytest.raises(HarnessError, match="only names"):
        space.network("wide-net 2.5", 10)
