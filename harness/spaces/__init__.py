"""Search spaces: an architecture's text, its network and its node layout."""

from harness.core.registry import Registry
from harness.spaces.base import Layout, Space
from harness.spaces.macro import NasBenchMacro
from harness.spaces.nb101 import NasBench101
from harness.spaces.nb201 import NasBench201
from harness.spaces.nds import Nds
from harness.spaces.vit import AutoFormer, Pit

SPACES: Registry[Space] = Registry(
    "space", NasBench201(), NasBench101(), Nds(), AutoFormer(), Pit(), NasBenchMacro()
)
