"""A Metric says what a benchmark's figures measure, so that tables and figures can name it."""

import math

from pydantic import BaseModel

PERCENT = "in percent"
UNITLESS = "unitless"


class Metric(BaseModel, frozen=True):
    """A Metric is the quantity by which trained networks are judged. Higher is always better.

    Example:
        >>> Metric().label, Metric().format(91.234)
        ('accuracy, in percent', '91.23%')
        >>> ssim = Metric(name="SSIM", unit=UNITLESS, decimals=4)
        >>> ssim.label, ssim.format(0.5)
        ('SSIM, unitless', '0.5000')
    """

    name: str = "accuracy"
    unit: str = PERCENT
    """This phrase follows the name in a label."""
    decimals: int = 2
    """Tables show this many decimals, which are enough to tell good networks apart."""

    @property
    def label(self) -> str:
        """Return the name with its unit, for a caption or an axis."""
        return f"{self.name}, {self.unit}"

    @property
    def title(self) -> str:
        """Return the label with a capital first letter."""
        return self.label[0].upper() + self.label[1:]

    @property
    def difference_unit(self) -> str:
        """Name the unit of a difference, such as a regret."""
        return f"points of {self.name}" if self.unit == PERCENT else self.name

    @property
    def symbol(self) -> str:
        """Return the sign that follows a value, if there is one."""
        return "%" if self.unit == PERCENT else ""

    def format(self, value: float) -> str:
        return f"{value:.{self.decimals}f}{self.symbol}"


ACCURACY = Metric()


def column_metric(header: str, is_negated: bool, spread: float) -> Metric:
    """Return the metric of a user's column that is no accuracy, and whose values span `spread`.

    The spread gets four significant digits, as that of accuracies in percent has with two decimals.

    Example:
        >>> loss = column_metric("loss", is_negated=True, spread=0.3)
        >>> loss.label, loss.format(-0.25)
        ("negative loss, in the column's unit", '-0.2500')
    """
    decimals = max(1, 3 - math.floor(math.log10(spread or 1)))
    name = f"negative {header}" if is_negated else header
    return Metric(name=name, unit="in the column's unit", decimals=decimals)
