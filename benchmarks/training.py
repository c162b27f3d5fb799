"""The fast recipe: one epoch of a compact network on the built-in digits."""

from pathlib import Path

from . import Timed
from .proxies import ARCHITECTURES


class FastRecipe(Timed):
    def setup(self):
        from harness.data.images.image_sets import IMAGE_SETS
        from harness.training.jobs import Context, Job
        from harness.training.retraining import Retraining

        data, context = IMAGE_SETS["digits"].dataset(), Context("cpu", Path("training.pt"))
        job = Job(
            data.train, data.val, data.classes, False, 1, 32, 0.005, 0, recipe="fast", skeleton="compact"
        )
        context.checkpoint.unlink(missing_ok=True)  # It would resume, and train nothing.
        self.training = Retraining(ARCHITECTURES["nb201"], job, context)

    def time_epoch(self):
        self.training.run()
