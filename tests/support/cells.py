"""Several test files use these NAS-Bench-201 cells."""

import itertools

from harness.spaces.nb201.cell import NASLIB_OPERATIONS, to_text

MIXED = "|nor_conv_3x3~0|+|nor_conv_1x1~0|avg_pool_3x3~1|+|skip_connect~0|nor_conv_3x3~1|skip_connect~2|"
DEEP = "|nor_conv_3x3~0|+|none~0|nor_conv_1x1~1|+|none~0|none~1|nor_conv_3x3~2|"
UNFED_BRANCH = "|none~0|+|nor_conv_1x1~0|nor_conv_3x3~1|+|skip_connect~0|nor_conv_1x1~1|avg_pool_3x3~2|"
UNREAD_BRANCH = "|nor_conv_1x1~0|+|avg_pool_3x3~0|nor_conv_3x3~1|+|nor_conv_1x1~0|none~1|none~2|"
CUT_OFF = "|nor_conv_1x1~0|+|none~0|none~1|+|none~0|none~1|nor_conv_3x3~2|"
EMPTY = to_text(["none"] * 6)
CONV_FREE = "|skip_connect~0|+|avg_pool_3x3~0|none~1|+|skip_connect~0|avg_pool_3x3~1|skip_connect~2|"

NAMED = {
    "mixed": MIXED,
    "deep": DEEP,
    "unfed-branch": UNFED_BRANCH,
    "unread-branch": UNREAD_BRANCH,
    "cut-off": CUT_OFF,
    "empty": EMPTY,
    "conv-free": CONV_FREE,
}
ALL = [to_text(operations) for operations in itertools.product(NASLIB_OPERATIONS, repeat=6)]
