"""The registry of zero-cost proxies.

Importing this package does not import torch; `harness.proxies.engine` does.
"""

from typing import Annotated

from pydantic import AfterValidator

from harness.core.registry import Registry
from harness.proxies import layerwise, whole_network
from harness.proxies.base import Need, Nodes, Score
from harness.proxies.proxy import Proxy

_ZERO_COST = "Abdelfattah et al., ICLR 2021"
_AZ_NAS = "Lee and Ham, CVPR 2024; a part of az-nas"

PROXIES: Registry[Proxy] = Registry(
    "proxy",
    Proxy("params", layerwise.params, Need.NOTHING, Nodes.LAYER_VALUE, "baseline"),
    Proxy("flops", layerwise.flops, Need.NOTHING, Nodes.LAYER_VALUE, "baseline"),
    Proxy("l2_norm", layerwise.l2_norm, Need.NOTHING, Nodes.LAYER_VALUE, _ZERO_COST),
    Proxy("plain", layerwise.plain, Need.GRADIENTS, Nodes.WEIGHT_SUM, _ZERO_COST, reads_labels=True),
    Proxy("grad_norm", layerwise.grad_norm, Need.GRADIENTS, Nodes.LAYER_VALUE, _ZERO_COST, reads_labels=True),
    Proxy(
        "snip", layerwise.snip, Need.GRADIENTS, Nodes.WEIGHT_SUM, "Lee et al., ICLR 2019", reads_labels=True
    ),
    Proxy(
        "grasp",
        layerwise.grasp,
        Need.CURVATURE,
        Nodes.WEIGHT_SUM,
        "Wang et al., ICLR 2020",
        reads_labels=True,
    ),
    Proxy(
        "fisher",
        layerwise.fisher,
        Need.OUTPUT_GRADIENTS,
        Nodes.WEIGHT_SUM,
        "Turner et al., ICLR 2020",
        reads_labels=True,
    ),
    Proxy("synflow", layerwise.synflow, Need.NOTHING, Nodes.WEIGHT_SUM, "Tanaka et al., NeurIPS 2020"),
    Proxy("synflow_bn", layerwise.synflow_bn, Need.NOTHING, Nodes.WEIGHT_SUM, _ZERO_COST),
    Proxy("zico", layerwise.zico, Need.NOTHING, Nodes.LAYER_VALUE, "Li et al., ICLR 2023", reads_labels=True),
    Proxy("dss", layerwise.dss, Need.NOTHING, Nodes.LAYER_VALUE, "Zhou et al., CVPR 2022"),
    Proxy("jacov", whole_network.jacov, Need.JACOBIAN, Nodes.NONE, "Mellor et al., 2020"),
    Proxy(
        "epe_nas",
        whole_network.epe_nas,
        Need.JACOBIAN,
        Nodes.NONE,
        "Lopes et al., ICANN 2021",
        reads_labels=True,
    ),
    Proxy("nwot", whole_network.nwot, Need.RELU_PATTERNS, Nodes.NONE, "Mellor et al., ICML 2021"),
    Proxy("zen", whole_network.zen, Need.NOTHING, Nodes.NONE, "Lin et al., ICCV 2021"),
    Proxy("meco", whole_network.meco, Need.NOTHING, Nodes.NONE, "Jiang et al., NeurIPS 2023"),
    Proxy("swap", whole_network.swap, Need.UNIT_PATTERNS, Nodes.NONE, "Peng et al., ICLR 2024"),
    Proxy("az_expressivity", whole_network.az_expressivity, Need.NOTHING, Nodes.NONE, _AZ_NAS),
    Proxy("az_progressivity", whole_network.az_progressivity, Need.NOTHING, Nodes.NONE, _AZ_NAS),
    Proxy("az_trainability", whole_network.az_trainability, Need.NOTHING, Nodes.NONE, _AZ_NAS),
    Proxy(
        "swap_cell",
        whole_network.swap_cell,
        Need.NOTHING,
        Nodes.NONE,
        "Peng et al., ICLR 2024; their protocol for DARTS cells",
    ),
    Proxy("vkdnw", whole_network.vkdnw, Need.NOTHING, Nodes.NONE, "Týbl and Neumann, CVPR 2025"),
)

ProxyName = Annotated[str, AfterValidator(lambda name: PROXIES[name].name)]
"""A settings field of this type accepts only the name of a registered proxy."""
