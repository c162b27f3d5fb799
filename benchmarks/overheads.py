"""These benchmarks time the work besides the networks: intervals, start-up and reusing shipped results."""

from pathlib import Path
from tempfile import mkdtemp

from . import Timed


class Bootstrap(Timed):
    """Compute the correlations of 2,000 scores with accuracies, and their bootstrap intervals."""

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
    """Start the command in a new process, and print its help."""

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
    """Run the quickstart's architectures with `--reuse`, which starts a worker and recomputes 1% of them."""

    repeat = 2

    def setup(self):
        self.folder = Path(mkdtemp(dir="."))
        suite_lines = (
            "benchmarks: [nb201/cifar10-analog]",
            "architectures: 120",
            "methods: [snip]",
            "timed_architectures: 1",
        )
        (self.folder / "suite.yaml").write_text("\n".join(suite_lines))

    def time_run(self):
        import harness

        tables = harness.run(self.folder / "suite.yaml", out=None, store=self.folder, workers=1, reuse=True)
        if not tables["ranking"].set_index("method").shipped["snip"]:
            raise RuntimeError("nothing was reused")
