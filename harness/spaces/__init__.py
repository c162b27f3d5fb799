"""A search space reads an architecture's text, builds its network, and draws random architectures."""

from harness.core.registry import Registry
from harness.spaces.base import Space
from harness.spaces.layout import Layout
from harness.spaces.macro import NasBenchMacro
from harness.spaces.nb101 import NasBench101
from harness.spaces.nb201 import NasBench201
from harness.spaces.nds import Nds
from harness.spaces.transnas import TransNasMacro, TransNasMicro
from harness.spaces.vit import AutoFormer, Pit

SPACES: Registry[Space] = Registry(
    "space",
    NasBench201(),
    NasBench101(),
    Nds(),
    AutoFormer(),
    Pit(),
    NasBenchMacro(),
    TransNasMicro(),
    TransNasMacro(),
)
