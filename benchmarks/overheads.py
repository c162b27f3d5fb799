"""What a user waits for beside the networks: the intervals, the command's start, and shipped results."""

from pathlib import Path
from tempfile import mkdtemp

from . import Timed


class Bootstrap(Timed):
    def setup(self):
        import numpy as np

        import harness.stats.bootstrap

        self.correlate = harness.stats.bootstrap.correlate
        self.accuracies, noise = np.random.default_rng(0).normal(size=(2, 2000))
        self.scores = self.accuracies + noise

    def time_intervals(self):
        self.correlate(self.scores, self.accuracies)

    def peakmem_intervals(self):
        self.time_intervals()


class StartUp(Timed):
    def timeraw_help(self):
        # asv reads the time from standard output, so the help must not go there.
        return """
            import contextlib, io
            from harness.cli import app
            with contextlib.redirect_stdout(io.StringIO()):
                app(["--help"], standalone_mode=False)
        """

    def peakmem_import(self):
        import harness.cli  # noqa: F401


class Reuse(Timed):
    """`run --reuse` on the quickstart's cells, with its worker's start and its check of 1%."""

    repeat = 2

    def setup(self):
        self.folder = Path(mkdtemp(dir="."))
        keys = (
            "benchmarks: [nb201/cifar10-analog]",
            "architectures: 120",
            "methods: [snip]",
            "timed_architectures: 1",
        )
        (self.folder / "suite.yaml").write_text("\n".join(keys))

    def time_run(self):
        import harness

        tables = harness.run(self.folder / "suite.yaml", out=None, store=self.folder, workers=1, reuse=True)
        if not tables["ranking"].set_index("method").shipped["snip"]:
            raise RuntimeError("nothing was reused")
