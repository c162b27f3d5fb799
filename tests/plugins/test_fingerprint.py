"""A function's fingerprint changes with all that it reads, and with nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.plugins.fingerprint import Fingerprint

IMPORTS = "import abc, collections, dataclasses, enum, functools, math, pathlib, re, types, typing\n"
ARRAY_IMPORTS = "import numpy as np, pandas as pd, torch\n"
READS_X = "\ndef f(): return X"
PLAIN_SOURCES = {
    "constant": "def f(): return @",
    "global": "X = @" + READS_X,
    "default": "def f(x=@): return x",
    "keyword default": "def f(*, x=@): return x",
    "attribute": "def f(): return f.x\nf.x = @",
    "closure": "def make(x):\n  return lambda: x\nf = make(@)",
    "helper's helper": "X = @\ndef g(): return X\ndef h(): return g()\ndef f(): return h()",
    "recursion": "def g(n): return f(n - @)\ndef f(n): return n and g(n)",
    "comprehension": "X = @\ndef f(): return [(lambda: X)() for _ in range(2)]",
    "nested value": "X = {'a': [(0, {@, 'b', 'c', 'd'})]}" + READS_X,
    "set constant": "def f(x): return x in {'a', 'b', 'c', 'd', '@'}",
    "order of a dictionary": "X = dict.fromkeys(['a', 'b'][::3 - 2 * @])" + READS_X,
    "type": "X = [0, 1, 1.0][@]" + READS_X,
    "cycle": "X = [@]; X.append(X)" + READS_X,
    "which sentinel": "A = [0, object(), object()]; X = A[@]\ndef f(): return X is A[1]",
    "library function": "X = [0, math.sin, math.cos][@]" + READS_X,
    "library module": "X = [0, math, re][@]" + READS_X,
    "partial": "X = functools.partial(max, @)" + READS_X,
    "cached helper": "@functools.cache\ndef X(): return @" + READS_X,
    "method": "class A:\n  def g(self): return @\nX = A().g" + READS_X,
    "base class": "Y = @\nclass A(abc.ABC):\n  p = property(lambda self: Y)\nclass X(A): pass" + READS_X,
    "instance": "class A: __slots__ = ['x']\nX = A(); X.x = @" + READS_X,
    "dataclass": "X = dataclasses.make_dataclass('A', [('x', int)])(@)" + READS_X,
    "named tuple": "X = collections.namedtuple('A', 'x')(@)" + READS_X,
    "enum": "class A(enum.Enum):\n  B = 1\n  C = 2\nX = A(@)" + READS_X,
    "generic": "T = typing.TypeVar('T')\ndef f(x: list[T] | None): return @",
    "namespace": "X = types.SimpleNamespace(x=collections.defaultdict(int, a=@))" + READS_X,
    "pattern and path": "X = re.compile('a'), pathlib.Path('@')" + READS_X,
}
ARRAY_SOURCES = {
    "middle of an array": "X = np.zeros(5000); X[2500] = @" + READS_X,
    "middle of a tensor": "X = torch.zeros(5000, dtype=torch.bfloat16); X[2500] = @" + READS_X,
    "view of a tensor": "X = torch.arange(4)[@]" + READS_X,
    "dtype": "X = torch.zeros(2, dtype=[0, torch.int32, torch.float32][@])" + READS_X,
    "table": "X = pd.DataFrame({'arch': ['a', 'b'], 'weight': [0, @]})" + READS_X,
    "generator": "X = np.random.default_rng(@)" + READS_X,
    "network": "torch.manual_seed(@); X = torch.nn.Sequential(torch.nn.Linear(2, 2))" + READS_X,
    "torch function": "X = [0, torch.relu, torch.nn.functional.max_pool2d][@]" + READS_X,
    "ufunc": "X = [0, np.log, np.exp][@]" + READS_X,
    "torch's decorator": "X = @\n@torch.no_grad()\ndef f(): return X",
}


def with_number(source, number):
    """Put the number in place of each @ that does not begin a decorator."""
    marked = source.replace("@functools", "$functools").replace("@torch", "$torch")
    return marked.replace("@", str(number)).replace("$", "@")


def fingerprint(source):
    namespace = {"__name__": "__main__"}
    exec(IMPORTS + ARRAY_IMPORTS, namespace)
    exec(source, namespace)
    first, second = (Fingerprint().add(namespace["f"]).hexdigest() for _ in range(2))
    assert first == second
    return first


@pytest.mark.parametrize("name", PLAIN_SOURCES | ARRAY_SOURCES)
def test_a_change_in_anything_that_a_function_reads_shows(name):
    source = (PLAIN_SOURCES | ARRAY_SOURCES)[name]
    moved = f"UNRELATED = 3\n\n\n{with_number(source, 1)}  # A comment."
    assert fingerprint(with_number(source, 1)) == fingerprint(moved) != fingerprint(with_number(source, 2))


def test_another_process_gets_the_same_fingerprints():
    """Each process has its own addresses, and its own order of sets."""
    sources = [with_number(source, 1) for source in PLAIN_SOURCES.values()]
    script = f"""
from harness.plugins.fingerprint import Fingerprint
for source in {sources!r}:
    namespace = {{"__name__": "__main__"}}
    exec({IMPORTS!r}, namespace)
    exec(source, namespace)
    print(Fingerprint().add(namespace["f"]).hexdigest())
"""
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": str(Path(harness.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == [fingerprint(source) for source in sources]
