"""Search spaces: an architecture's text, its network and its node layout."""

from harness.registry import Registry
from harness.spaces.base import Layout, Space
from harness.spaces.nb201 import NasBench201

SPACES: Registry[Space] = Registry("space", NasBench201())

__all__ = ["SPACES", "Layout", "Space"]
