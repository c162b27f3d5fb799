"""This benchmark trains a compact network for one epoch on the built-in digits, with the fast recipe."""

from pathlib import Path

from . import Timed
from .proxies import ARCHITECTURES


class FastRecipe(Timed):
    def setup(self):
        """Prepare a training of one epoch at batch 32, which `time_epoch` runs."""
        from harness.data.images.image_sets import IMAGE_SETS
        from harness.training.jobs import Context, Job
        from harness.training.retraining import Retraining

        data = IMAGE_SETS["digits"].dataset()
        context = Context("cpu", Path("training.pt"))
        # After the classes come: no flips, the epochs, the batch size, the learning rate and the seed.
        job = Job(
            data.train, data.val, data.classes, False, 1, 32, 0.005, 0, recipe="fast", skeleton="compact"
        )
        context.checkpoint.unlink(missing_ok=True)  # It would resume, and train nothing.
        self.training = Retraining(ARCHITECTURES["nb201"], job, context)

    def time_epoch(self):
        """Run the training of one epoch that `setup` prepared, for asv to time."""
        self.training.run()
