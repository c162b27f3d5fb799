"""TransNAS-Bench-101 (Duan et al., CVPR 2021) has two spaces of backbones, trained on seven vision tasks."""

from harness.spaces.transnas.macro import TransNasMacro
from harness.spaces.transnas.micro import TransNasMicro
