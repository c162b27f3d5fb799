"""ResNet-18 (He et al., 2016) as MedMNIST runs it on small images: a 3 × 3 stem, and no pooling after it."""

from torch import Tensor, nn

from harness.spaces.layers import pooled_head

WIDTHS = (64, 128, 256, 512)


def resnet18(channels: int, classes: int, stride: int) -> nn.Module:
    blocks = []
    for before, width in zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False):
        blocks += [_Block(before, width), _Block(width, width)]
    head = pooled_head(WIDTHS[-1], classes)
    return nn.Sequential(_conv_bn(channels, WIDTHS[0], 3, stride), nn.ReLU(), *blocks, *head)


class _Block(nn.Module):
    """One that widens also halves the resolution."""

    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = 1 if before == width else 2
        self.residual = nn.Sequential(
            _conv_bn(before, width, 3, stride), nn.ReLU(), _conv_bn(width, width, 3)
        )
        self.shortcut = nn.Identity() if before == width else _conv_bn(before, width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu()


def _conv_bn(before: int, width: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, width, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(width)
    )
