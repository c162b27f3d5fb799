"""One step of each search method, on eight images of 28 pixels."""

from . import Timed


class Step(Timed):
    params, param_names = ["darts1", "darts2", "milenas", "zo-darts", "zo-darts+"], ["method"]

    def setup(self, method):
        import torch

        from harness.kernels.allocator import keep_freed_memory
        from harness.optimizers import OPTIMIZERS
        from harness.optimizers.one_shot.bilevel import Problem, Sgd, State, Weights
        from harness.optimizers.one_shot.supernet import Supernet

        keep_freed_memory()
        torch.manual_seed(0)
        # A round of one step, so that each step of a zeroth-order method moves α too.
        recipe = OPTIMIZERS[method](**{"round_steps": 1} if "zo" in method else {}).recipe(epochs=1)
        supernet, alpha = Supernet(channels=1, classes=2), 0.001 * torch.randn(6, 5)
        images, labels = torch.rand(8, 1, 28, 28), torch.arange(8) % 2

        def loss(weights, alpha):
            return torch.nn.functional.cross_entropy(
                supernet(images, weights, recipe.mixing(alpha, 0, 1)), labels
            )

        self.rule, self.problem = recipe.rule, Problem(loss, loss, Sgd(0.025))
        self.state = State(Weights.at_rest(supernet.initial_weights()), alpha, torch.optim.Adam([alpha]))
        self.problem.descend(self.state.weights, alpha)

    def time_step(self, method):
        self.state.advance(self.rule, self.problem)

    def peakmem_step(self, method):
        self.time_step(method)
