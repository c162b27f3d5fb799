"""These benchmarks time the work besides the networks: intervals, start-up and reusing shipped results."""

from pathlib import Path
from tempfile import mkdtemp

from . import Timed


class Bootstrap(Timed):
    """Compute the correlations of 2,000 scores with accuracies, and their bootstrap intervals."""

    def setup(self):
        """Make 2,000 random accuracies, and noisy scores of them. asv runs this before it times anything."""
        import numpy as np

        import harness.stats.bootstrap

        self.correlate = harness.stats.bootstrap.correlate
        self.accuracies, noise = np.random.default_rng(0).normal(size=(2, 2000))
        self.scores = self.accuracies + noise

    def time_intervals(self):
        """Correlate the scores with the accuracies, with bootstrap intervals, for asv to time."""
        self.correlate(self.scores, self.accuracies)

    def peakmem_intervals(self):
        """Repeat the timed bootstrap. The prefix `peakmem_` makes asv record the peak memory instead."""
        self.time_intervals()


class StartUp(Timed):
    """Start the command in a new process, and print its help."""

    def timeraw_help(self):
        """Return code that prints the command's help, which asv times in a new interpreter."""
        # asv reads the time from standard output, so the help must not go there.
        return """
            import contextlib, io
            from harness.cli import app
            with contextlib.redirect_stdout(io.StringIO()):
                app(["--help"], standalone_mode=False)
        """

    def peakmem_import(self):
        """Import the command line's module, so that asv records the peak memory of starting up."""
        import harness.cli  # noqa: F401


class Reuse(Timed):
    """Run the quickstart's architectures with `--reuse`, which starts a worker and recomputes 1% of them."""

    repeat = 2

    def setup(self):
        """Write a suite whose scores ship with the package, in a new folder that is also the empty store."""
        self.folder = Path(mkdtemp(dir="."))
        suite_lines = (
            "benchmarks: [nb201/cifar10-analog]",
            "architectures: 120",
            "methods: [snip]",
            "timed_architectures: 1",
        )
        (self.folder / "suite.yaml").write_text("\n".join(suite_lines))

    def time_run(self):
        """Run the suite with `reuse`, for asv to time. Raise if it used no shipped result."""
        import harness

        tables = harness.run(self.folder / "suite.yaml", out=None, store=self.folder, workers=1, reuse=True)
        if not tables["ranking"].set_index("method").shipped["snip"]:
            raise RuntimeError("nothing was reused")
