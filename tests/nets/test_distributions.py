import jax
import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from offbeat.nets.distributions import gaussian_log_density, tanh_gaussian

squash = jax.jit(tanh_gaussian)


def test_gaussian_matches_scipy():
    points, mean, std = np.random.default_rng(0).normal(size=(7, 3)), np.arange(3), np.array([0.5, 1, 3])
    found = jax.jit(gaussian_log_density)((points - mean) / std, np.log(std))
    np.testing.assert_allclose(found, multivariate_normal(mean, np.diag(std**2)).logpdf(points), rtol=1e-5)


def test_tanh_gaussian_is_the_slope_of_scipys_distribution_function():
    mean, log_std, noise = np.random.default_rng(0).normal(0, 0.6, (3, 4, 5, 2))
    action, log_density = squash(np.concatenate([mean, log_std], axis=-1), noise, -10)
    expected = np.tanh(mean + np.exp(log_std) * noise)
    above, below = (norm.cdf(np.arctanh(expected + step), mean, np.exp(log_std)) for step in (1e-7, -1e-7))
    np.testing.assert_allclose(action, expected, atol=1e-6)
    np.testing.assert_allclose(log_density, np.log((above - below) / 2e-7).sum(-1), atol=1e-4)


@pytest.mark.parametrize(("log_std", "clipped"), [(-30, -3), (-1, -1), (9, 2)])
def test_the_spread_is_clipped(log_std, clipped):
    action, log_density = squash(np.float32([0, log_std]), np.float32([0.1]), -3)
    point = 0.1 * np.exp(clipped)
    assert action[0] == pytest.approx(np.tanh(point), rel=1e-5)
    expected = norm.logpdf(point, 0, np.exp(clipped)) - np.log(1 - np.tanh(point) ** 2)
    assert log_density == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("mean", [-200, 200])
def test_a_saturated_action_keeps_its_density_and_gradient(mean):
    density_and_slope = jax.jit(jax.value_and_grad(lambda output: tanh_gaussian(output, np.zeros(1), -10)[1]))
    log_density, gradient = density_and_slope(np.float32([mean, 0]))
    assert log_density == pytest.approx(norm.logpdf(0) + 2 * np.log(np.cosh(200.0)), rel=1e-6)
    np.testing.assert_allclose(gradient, [2 * np.sign(mean), -1])
