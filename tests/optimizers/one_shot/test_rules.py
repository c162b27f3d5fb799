"""The hypergradient rules on problems with known answers."""

from dataclasses import dataclass, replace

import pytest
import torch
from torch.testing import assert_close

from harness.core.randomness import seeded
from harness.optimizers.one_shot.bilevel import Problem, Sgd, State, Weights, weight_gradient
from harness.optimizers.one_shot.darts import FirstOrder, SecondOrder, mixed_derivative
from harness.optimizers.one_shot.supernet import Supernet
from harness.optimizers.one_shot.zeroth_order import RandomSign, Steady, ZerothOrder


def vector(*values):
    return torch.tensor(values, dtype=torch.float64)


def plain_sgd(rate):
    return Sgd(rate, momentum=0, decay=0, nesterov=False, clip=None)


def start(w, alpha, alpha_rate=0.0, **fields):
    """Return a search's first state. At rate 0, α stays put and `alpha.grad` is the latest estimate."""
    alpha = alpha.clone()
    weights = w if isinstance(w, Weights) else Weights.at_rest(w)
    return State(weights, alpha, torch.optim.SGD([alpha], alpha_rate), **fields)


def run(rule, state, problem, steps=1):
    for _ in range(steps):
        state.advance(rule, problem)
    return state


@dataclass(frozen=True)
class FixedDirection(ZerothOrder):
    """This is ZO-DARTS with a given direction u in place of a random one."""

    u: torch.Tensor = None

    def direction(self, state):
        return self.u


# This bilevel problem has a closed form: w*(α) = A⁻¹Bα. The tests start at the weights W and at ALPHA.
A = vector(2, 1).diag()
B = vector((1, 2), (0, 1))
C = vector(1, -1)
RHO = 0.5
W = vector(1, 2)
ALPHA = vector(1, 1)
QUADRATIC = Problem(
    train=lambda w, alpha: w @ A @ w / 2 - w @ B @ alpha,
    valid=lambda w, alpha: (w - C).square().sum() / 2 + RHO * alpha.square().sum() / 2,
    sgd=plain_sgd(0.1),
)


def test_the_quadratics_exact_hypergradient():
    alpha = ALPHA.clone().requires_grad_()
    best = torch.linalg.solve(A, B @ alpha)
    assert_close(weight_gradient(QUADRATIC.train, best, alpha), vector(0, 0))
    assert_close(best, vector(1.5, 1))
    (hypergradient,) = torch.autograd.grad(QUADRATIC.valid(best, alpha), alpha)
    assert_close(hypergradient, vector(0.75, 3))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (FirstOrder(), (0.5, 0.5)),
        (SecondOrder(), (0.51, 0.81)),
        (FirstOrder(mixed_level=True), (-0.5, -3.5)),
        (SecondOrder(mixed_level=True), (-0.67, -3.36)),
    ],
)
def test_darts_and_milenas_on_the_quadratic(rule, expected):
    assert_close(rule.hypergradient(QUADRATIC, Weights.at_rest(W), ALPHA), vector(*expected))


@pytest.mark.parametrize("radius", [1e-4, 0.005, 1])
@pytest.mark.parametrize(
    ("steps", "expected"), [(1, (0.51, 0.81)), (10, (0.699195, 2.428135)), (160, (0.75, 3))]
)
def test_zeroth_order_on_the_quadratic(steps, expected, radius):
    """One step is second-order DARTS, and many are the exact hypergradient."""
    rules = (FixedDirection(steps, radius=radius, u=u) for u in torch.eye(2, dtype=torch.float64))
    total = sum(run(rule, start(W, ALPHA), QUADRATIC, steps).alpha.grad for rule in rules)
    assert_close(total, vector(*expected), atol=1e-6, rtol=0)


def test_random_directions_average_to_the_hypergradient_over_its_dimension():
    """In two dimensions, a mean of 800 estimates has a standard error of 0.024."""
    estimates = [run(ZerothOrder(1), start(W, ALPHA, seed=seed), QUADRATIC).alpha.grad for seed in range(800)]
    assert_close(2 * torch.stack(estimates).mean(0), vector(0.51, 0.81), atol=0.07, rtol=0)


def test_second_order_at_rate_zero_is_first_order():
    problem = replace(QUADRATIC, sgd=plain_sgd(0))
    second_order = SecondOrder().hypergradient(problem, Weights.at_rest(W), ALPHA)
    assert_close(second_order, FirstOrder().hypergradient(problem, Weights.at_rest(W), ALPHA))


def test_first_order_moves_the_weights_first_and_second_order_last():
    milenas = run(FirstOrder(mixed_level=True), start(W, ALPHA, 1.0), QUADRATIC)
    assert_close(milenas.weights.values, vector(1.1, 1.9))
    assert_close(milenas.alpha.grad, RHO * ALPHA - B.T @ vector(1.1, 1.9))
    darts = run(SecondOrder(), start(W, ALPHA, 1.0), QUADRATIC)
    assert_close(darts.weights.values, W - 0.1 * (A @ W - B @ vector(0.49, 0.19)))


@pytest.mark.parametrize(
    ("rule", "rate", "expected"),
    [(FirstOrder(), 0.5, 2), (SecondOrder(), 0.25, 2 / 1.5), (SecondOrder(), 0.5, 1)],
)
def test_where_darts_settles_on_the_scalar_problem(rule, rate, expected):
    problem = Problem(
        lambda w, a: (w - a).square().sum(), lambda w, a: (a * w - 2 * a + 1).sum(), plain_sgd(rate)
    )
    state = run(rule, start(vector(-2), vector(3), alpha_rate=0.1), problem, steps=300)
    assert (state.alpha.item(), state.weights.values.item()) == pytest.approx((expected, expected))


def test_the_second_order_term_is_divided_by_its_step():
    problem = Problem(lambda w, a: (w - a).square().sum() / 2, lambda w, a: w @ w / 2, plain_sgd(0.1))
    estimate = SecondOrder().hypergradient(problem, Weights.at_rest(vector(1)), vector(0))
    assert estimate.item() == pytest.approx(0.09)


def test_the_look_ahead_step_has_momentum_and_decay_but_no_nesterov_or_clipping():
    problem = replace(QUADRATIC, sgd=Sgd(0.1, decay=0.01, clip=0.001))
    momentum = vector(3, -4)
    ahead = W - 0.1 * (0.9 * momentum + A @ W - B @ ALPHA + 0.01 * W)
    estimate = SecondOrder().hypergradient(problem, Weights(W, momentum), ALPHA)
    assert_close(estimate, RHO * ALPHA + 0.1 * B.T @ (ahead - C))


def test_a_zero_gradient_or_a_zero_alpha_gives_no_nan():
    assert_close(mixed_derivative(QUADRATIC.train, W, ALPHA, vector(0, 0)), vector(0, 0))
    assert run(ZerothOrder(1), start(W, vector(0, 0)), QUADRATIC).alpha.grad.isfinite().all()


def smooth_network():
    """Return a regression problem that mixes three activations by α, with its first weights and α."""
    with seeded(0):
        x = torch.randn(2, 8, 3, dtype=torch.float64)  # There are two halves of eight examples.
        y = torch.randn(2, 8, dtype=torch.float64)
        w = torch.randn(16, dtype=torch.float64)
        alpha = torch.randn(3, dtype=torch.float64)

    def loss(half):
        def value(w, alpha):
            hidden = x[half] @ w[:12].view(3, 4)
            mixed = torch.stack([hidden.tanh(), hidden.sin(), hidden], -1) @ alpha.softmax(0)
            return (mixed @ w[12:] - y[half]).square().mean()

        return value

    return Problem(loss(0), loss(1), plain_sgd(0.05)), w, alpha


def test_the_central_difference_matches_double_backpropagation():
    problem, w, alpha = smooth_network()
    v = weight_gradient(problem.valid, w, alpha)
    exact = torch.autograd.functional.hessian(problem.train, (w, alpha))[1][0] @ v
    assert_close(mixed_derivative(problem.train, w, alpha, v), exact, rtol=1e-3, atol=0)


def test_the_slope_tends_to_the_derivative_through_the_unrolled_steps():
    problem, w, alpha = smooth_network()
    u = vector(2, -1, 2) / 3
    leaf = alpha.clone().requires_grad_()
    unrolled = w.clone().requires_grad_()
    for _ in range(10):
        (gradient,) = torch.autograd.grad(problem.train(unrolled, leaf), unrolled, create_graph=True)
        unrolled = unrolled - 0.05 * gradient
    exact = (torch.autograd.grad(problem.valid(unrolled, leaf), leaf)[0] @ u).item()
    slopes = [
        run(FixedDirection(10, radius=r, u=u), start(w, alpha), problem, 10).log[0]["slope"]
        for r in (1e-2, 1e-4, 1e-6)
    ]
    errors = [abs(slope / exact - 1) for slope in slopes]
    assert errors[0] > 50 * errors[1] > 2500 * errors[2]
    assert errors[2] < 1e-4


def test_sgd_is_torchs():
    parameter = torch.nn.Parameter(W.clone())
    torch_sgd = torch.optim.SGD([parameter], 0.1, 0.9, weight_decay=3e-4, nesterov=True)
    weights = Weights.at_rest(W)
    for gradient in (vector(1, -2), vector(30, 40), vector(0.1, 0)):
        weights = Sgd(0.1).step(weights, gradient)
        parameter.grad = gradient.clone()
        torch.nn.utils.clip_grad_norm_([parameter], 5)
        torch_sgd.step()
    assert_close(weights.values, parameter.data)


def test_the_authors_twin_is_a_fresh_sgd_over_its_weights_and_its_alpha():
    problem = replace(QUADRATIC, sgd=Sgd(0.1))
    u = vector(0.6, 0.8)
    state = run(
        FixedDirection(10, matched=False, u=u), start(Weights(W, vector(3, -4)), ALPHA), problem, steps=3
    )
    twin = [torch.nn.Parameter(tensor) for tensor in (W.clone(), ALPHA + 0.005 * ALPHA.norm() * u)]
    torch_sgd = torch.optim.SGD(twin, 0.1, 0.9, weight_decay=3e-4)
    for _ in range(3):
        torch_sgd.zero_grad()
        problem.train(*twin).backward()
        torch.nn.utils.clip_grad_norm_(twin[0], 5)
        torch_sgd.step()
    assert_close([state.memory["twin"], state.memory["alpha"]], [tensor.data for tensor in twin])


def test_the_control_takes_the_methods_directions_with_random_signs():
    control = start(W, ALPHA)
    method = start(W, ALPHA)
    signs = []
    for _ in range(200):
        u = ZerothOrder(2).direction(method)
        run(ZerothOrder(2), method, QUADRATIC, 2)
        signs.append((run(RandomSign(2), control, None, 2).alpha.grad @ u).item())
    assert {round(sign, 5) for sign in signs} == {-1, 1}
    assert abs(sum(signs)) < 40


@pytest.fixture(scope="module")
def warm_supernet():
    """Return the problem, weights and α of a real supernet, three steps into its training."""
    with seeded(0):
        supernet = Supernet(1, 2, cells_per_stage=1)
        train_images, valid_images = torch.rand(2, 4, 1, 8, 8)
        alpha = 0.001 * torch.randn(6, 5)

    def loss(batch):
        return lambda w, a: torch.nn.functional.cross_entropy(
            supernet(batch, w, a.softmax(1)), torch.arange(4) % 2
        )

    problem = Problem(loss(train_images), loss(valid_images), Sgd(0.1))
    weights = Weights.at_rest(supernet.initial_weights())
    for _ in range(3):
        weights = problem.descend(weights, alpha)
    return problem, weights, alpha


def test_the_null_direction_moves_only_the_authors_twin(warm_supernet):
    problem, weights, alpha = warm_supernet
    matched, authors = (
        run(FixedDirection(3, matched=matched, u=torch.zeros(6, 5)), start(weights, alpha), problem, 3).log[0]
        for matched in (True, False)
    )
    assert (matched["gap"], matched["slope"]) == (0, 0)
    assert min(authors["gap"], abs(authors["slope"])) > 0.01


@pytest.mark.parametrize(
    "rule",
    [FirstOrder(), SecondOrder(mixed_level=True), ZerothOrder(1), ZerothOrder(1, matched=False)],
    ids=repr,
)
def test_an_estimate_leaves_no_trace_on_the_weights_the_momentum_or_batch_norm(warm_supernet, rule):
    problem, weights, alpha = warm_supernet
    before = [tensor.clone() for tensor in weights]
    loss = problem.valid(weights.values, alpha)
    state = run(rule, start(weights, alpha), problem)
    assert_close(list(weights), before, rtol=0, atol=0)
    assert_close(state.weights, problem.descend(weights, alpha), rtol=0, atol=0)
    assert problem.valid(weights.values, alpha) == loss
    assert not list(Supernet(1, 2, cells_per_stage=1)._network.buffers())


@pytest.mark.parametrize(("steps", "expected"), [(1, (0.51, 0.81)), (10, (0.699195, 2.428135))])
def test_steady_in_every_direction_is_the_unrolled_hypergradient_at_length_one(steps, expected):
    state = run(Steady(steps, mu=1.5, directions=2), start(W, ALPHA), QUADRATIC, steps)
    exact = vector(*expected)
    assert_close(state.alpha.grad, exact / exact.norm(), atol=1e-5, rtol=0)
    assert state.log[0]["slope"] == pytest.approx(exact.norm().item(), abs=1e-5)


def test_steady_idles_at_first_and_so_does_its_control():
    for rule in (Steady(2, 1.5, 1, idle_rounds=3), RandomSign(2, idle_rounds=3)):
        state = run(rule, start(W, ALPHA, 1.0), QUADRATIC, steps=7)
        assert torch.equal(state.alpha, ALPHA)
        assert (run(rule, state, QUADRATIC).alpha - ALPHA).norm().item() == pytest.approx(1)


def test_a_spike_in_the_first_round_decides_zo_darts_and_not_steady():
    def alpha_movement(rule, spike):
        """Return how α moves in 31 steps, if the first step's validation loss is `spike` times as large."""
        alpha = ALPHA.clone()
        state = State(Weights.at_rest(W), alpha, torch.optim.Adam([alpha], 0.015, betas=(0.5, 0.999)))
        run(rule, state, replace(QUADRATIC, valid=lambda w, a: spike * QUADRATIC.valid(w, a)))
        return run(rule, state, QUADRATIC, steps=30).alpha - ALPHA

    def relative_effect_of_spike(rule):
        calm = alpha_movement(rule, spike=1)
        return ((alpha_movement(rule, spike=-1000) - calm).norm() / calm.norm()).item()

    assert relative_effect_of_spike(ZerothOrder(1)) > 0.8
    assert relative_effect_of_spike(Steady(1, 1.5, 1)) < 0.2
