"""The command and the Python API share these defaults. Paths are relative to the working directory."""

from pathlib import Path

OUT = Path("reports/latest")
SEARCHES = Path("reports/search")
DISCOVERY = Path("reports/discover")
COMPARISON = Path("reports/comparison")
STORE = Path(".nas-harness/store")
MODEL_FILE = "model.safetensors"
TOLERANCE = 0.01
"""`compare` lets a correlation or an accuracy move by this much before it reports a regression."""
