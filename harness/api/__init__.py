"""This package holds the public functions, which users call as `harness.build`, `harness.run` and so on.

Each function imports its implementation when it is called, so that a caller waits only for what it uses.
"""

from harness.api.models import load_model, search
from harness.api.ranking import benchmark, evaluate, fit, sample
from harness.api.scoring import build, score, score_model
from harness.api.suites import run
