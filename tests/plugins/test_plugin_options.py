"""A plug-in's keyword arguments are its options."""

import math
import pickle
import subprocess
import sys
from typing import Annotated, Literal

import cloudpickle
import pytest
from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import Configurable, check_arguments
from harness.experiments.sample.settings import MethodSettings
from harness.plugins.function import PluginFunction
from harness.plugins.proxies import as_proxy, proxy_options
from harness.plugins.rankers import SUITE_KEYS, as_ranker
from harness.proxies import PROXIES
from harness.rankers import Learned, Raw


class Base(Configurable):
    options_always_in_key = {"speed"}

    speed: float = 1.0


def make_function():
    """Define the function locally, so that it is pickled by value like a user's."""

    def mine(
        search=None,
        strength=0.5,
        steps=3,
        widths=(8, 16),
        names=["a"],  # noqa: B006
        anything=None,
        mode: Literal["min", "max"] = "min",
        share: Annotated[float, Field(le=1)] = 1,
        limit: "Undefined" = math.nan,  # noqa: F821
        label="x",
        copy=False,
        reduce=sum,
        _cache={},  # noqa: B006
    ):
        names.append("changed")
        return strength, widths, label

    return PluginFunction(mine, version="abc")


@pytest.fixture
def function():
    return make_function()


def test_defaults_leave_the_key_and_the_display_name_alone(function):
    method_class = function.method_class(Base)
    assert (method_class.name, method_class.version) == ("mine", "abc")
    for method in (method_class(), method_class(strength=0.5, widths=[8, 16], share=1.0)):
        assert method.parameters() == {"speed": 1.0}
        assert method.label == "mine"
        assert function.options_of(method) == {}


def test_changed_options_reach_the_key_the_display_name_and_the_function(function):
    method = function.method_class(Base)(speed=2.0, strength=2, widths=[1, 2.5], label="y", copy=True)
    options = {"strength": 2.0, "widths": (1, 2.5), "label": "y", "copy": True}
    assert function.options_of(method) == options
    assert method.parameters() == {"speed": 2.0, **options}
    assert method.label == "mine[speed=2.0, strength=2.0, widths=1+2.5, label=y, copy]"
    assert function.configured_by(method)(None) == (2.0, (1, 2.5), "y")


def test_a_function_cannot_change_its_options(function):
    method = function.method_class(Base)(names=["b"])
    function.configured_by(method)(None)
    assert function.options_of(method) == {"names": ["b"]}


def test_different_values_have_different_display_names(function):
    method_class = function.method_class(Base)
    values = [1, "1", [1], [], "[]", "None", True, "True", False, ["a", "b"], "a+b", [[1, 2], [3]], {"a": 1}]
    assert len({method_class(anything=value).label for value in values}) == len(values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strenght": 1}, "Did you mean 'strength'"),
        ({"strength": "high"}, "strength: must be a valid number"),
        ({"strength": math.inf}, "finite"),
        ({"steps": 2.5}, "steps: must be a valid integer"),
        ({"mode": "mean"}, "'min' or 'max'"),
        ({"share": 2}, "less than or equal to 1"),
        ({"label": 3}, "label: must be a valid string"),
        ({"anything": object()}, "must be a number"),
        ({"search": 1}, "unknown key"),
        ({"reduce": "max"}, "unknown key"),
        ({"_cache": {}}, "unknown key"),
    ],
)
def test_a_bad_option_is_refused(function, options, message):
    with pytest.raises(HarnessError, match=message):
        check_arguments(function.method_class(Base), options)


def test_a_keyword_that_is_a_key_of_the_harness_keeps_its_default(capsys):
    function = PluginFunction(lambda search, speed=7.0, name="n": speed)
    method = function.method_class(Base)(speed=2.0)
    assert function.configured_by(method)(None) == 7.0
    assert "Rename" in capsys.readouterr().err
    assert set(SUITE_KEYS) == {*MethodSettings.model_fields, "file"}


@pytest.mark.processes
def test_a_method_is_hashable_and_travels_to_another_process():
    def weighted(labelled, accuracies, queries, weights=(1, 2), copy=False): ...

    method_class = as_ranker(PluginFunction(weighted), proxies=())
    method = method_class(weights=[3, 4], copy=True)
    assert len({method, method_class(weights=[3, 4], copy=True), method_class()}) == 2
    script = "import pickle, sys; method = pickle.load(sys.stdin.buffer); hash(method); print(method.label)"
    printed = subprocess.check_output([sys.executable, "-c", script], input=cloudpickle.dumps(method))
    assert printed.decode().strip() == "weighted[weights=3+4, copy]"


@pytest.mark.parametrize(
    ("function", "learns"),
    [
        (lambda scores, power=2, offset=1: 0, False),
        (lambda scores, seed, power=2: 0, False),
        (lambda x, y, new_x, depth=3: 0, True),
        (lambda labelled, accuracies=None, queries=None: 0, True),
        (lambda *tables: 0, True),
    ],
)
def test_options_do_not_make_a_ranker_a_learned_one(function, learns):
    assert issubclass(as_ranker(PluginFunction(function), proxies=()), Learned) == learns


def test_a_learned_rankers_option_cannot_be_overwritten_in_the_key_of_a_fit():
    method_class = as_ranker(PluginFunction(lambda x, y, new_x, data="raw", seed=0: 0), proxies=())
    assert method_class().parameters() == {}
    assert method_class(data="log").parameters() == {"options": {"data": "log"}}


def test_each_setting_of_a_proxy_is_a_proxy_with_its_own_name():
    def norm(model, inputs, targets, seed=0, order=2):
        return order

    options = proxy_options(as_proxy(PluginFunction(norm, "abc")))
    assert list(options.model_fields) == ["order"]
    assert options(order=2).ranker() == Raw(proxy="norm")
    assert proxy_options(PROXIES["snip"])().ranker() == Raw(proxy="snip")

    ranker = options(order=1).ranker()
    (proxy,) = pickle.loads(cloudpickle.dumps(ranker)).inputs()
    assert ranker.label == proxy.name == "norm[order=1]"
    assert proxy.compute.function(None, None, None) == 1
    assert len({ranker, options(order=1).ranker(), options(order=3).ranker()}) == 2
