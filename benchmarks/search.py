"""This benchmark takes one step of each one-shot optimizer, on eight images of 28 pixels."""

from . import Timed


class Step(Timed):
    params = ["darts1", "darts2", "milenas", "zo-darts", "zo-darts+"]
    param_names = ["method"]

    def setup(self, method):
        """Build a supernet, its loss and the method's search state, and warm the kernels up."""
        import torch

        from harness.kernels.allocator import keep_freed_memory
        from harness.optimizers import OPTIMIZERS
        from harness.optimizers.one_shot.bilevel import Problem, Sgd, State, Weights
        from harness.optimizers.one_shot.supernet import Supernet

        keep_freed_memory()
        torch.manual_seed(0)
        # With rounds of one step, every step of a zeroth-order method moves α too.
        options = {"round_steps": 1} if method.startswith("zo-") else {}
        plan = OPTIMIZERS[method](**options).plan(epochs=1)
        supernet = Supernet(channels=1, classes=2)
        alpha = 0.001 * torch.randn(6, 5)
        images = torch.rand(8, 1, 28, 28)
        targets = torch.arange(8) % 2

        def loss(weights, alpha):
            logits = supernet(images, weights, plan.mixing(alpha, 0, 1))
            return torch.nn.functional.cross_entropy(logits, targets)

        self.rule = plan.rule
        self.problem = Problem(loss, loss, Sgd(0.025))
        self.state = State(Weights.at_rest(supernet.initial_weights()), alpha, torch.optim.Adam([alpha]))
        self.problem.descend(self.state.weights, alpha)

    def time_step(self, method):
        """Take one search step, which updates the weights and α by the method's rule, for asv to time."""
        self.state.advance(self.rule, self.problem)

    def peakmem_step(self, method):
        """Repeat the timed search step. The prefix `peakmem_` makes asv record the peak memory instead."""
        self.time_step(method)
