import jax
import numpy as np
import pytest

from offbeat.nets.adam import Trained, polyak


@pytest.mark.parametrize(
    ("size", "options"),
    [(1.0, {}), (1e-8, {}), (1e-3, {"beta1": 0.5, "beta2": 0.9, "epsilon": 1e-3})],
    ids=["plain", "gradients as small as epsilon", "other constants"],
)
def test_follows_kingma_and_bas_algorithm(size, options):
    beta1, beta2, epsilon = ({"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8} | options).values()
    rng = np.random.default_rng(0)
    weights, mean, square = rng.normal(size=5), 0, 0
    trained = Trained.of({"w": np.float32(weights)})
    step = jax.jit(lambda trained, gradient: trained.step({"w": gradient}, 0.01, **options))
    for count, gradient in enumerate(size * rng.normal(0.5, 1, (200, 5)), start=1):
        trained = step(trained, np.float32(gradient))
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * gradient**2
        weights -= 0.01 * (mean / (1 - beta1**count)) / (np.sqrt(square / (1 - beta2**count)) + epsilon)
        np.testing.assert_allclose(trained.weights["w"], weights, atol=1e-5)
    assert trained.count == 200


def test_minimise_passes_on_the_loss_from_before_the_step():
    minimise = jax.jit(lambda trained: trained.minimise(lambda w: ((w**2).sum(), w.max()), 0.1))
    trained, loss, largest = minimise(Trained.of(np.float32([3, -4])))
    assert (loss, largest) == (25, 3)
    np.testing.assert_allclose(trained.weights, [2.9, -3.9], rtol=1e-5)
    np.testing.assert_allclose(trained.mean, [0.6, -0.8], rtol=1e-5)


def test_polyak_by_hand():
    assert polyak({"w": 2.0}, {"w": 10.0}, 0.25) == {"w": 4.0}
