import jax
import jax.numpy as jnp
import numpy as np
import pytest

from offbeat.nets.products import product

X, WEIGHT, GRADIENT = (
    np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    for seed, shape in enumerate([(24, 64), (64, 40), (24, 40)])
)


@jax.jit(static_argnums=0)
def product_and_gradients(bfloat16, x, weight, gradient):
    result, backward = jax.vjp(lambda x, weight: product(x, weight, bfloat16), x, weight)
    return result, *backward(gradient)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_only_the_inputs_are_rounded(bfloat16):
    kind = jnp.bfloat16 if bfloat16 else np.float32
    x, weight, gradient = (array.astype(kind).astype(np.float64) for array in (X, WEIGHT, GRADIENT))
    found = product_and_gradients(bfloat16, X, WEIGHT, GRADIENT)
    for array, expected in zip(found, (x @ weight, gradient @ weight.T, x.T @ gradient), strict=True):
        assert array.dtype == np.float32
        np.testing.assert_allclose(array, expected, atol=2e-5)


def test_bfloat16_is_within_half_a_per_cent_of_float32():
    rounded, exact = (product_and_gradients(bfloat16, X, WEIGHT, GRADIENT) for bfloat16 in (True, False))
    for array, expected in zip(rounded, exact, strict=True):
        assert 0 < np.linalg.norm(array - expected) < 0.005 * np.linalg.norm(expected)
