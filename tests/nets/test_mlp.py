import jax
import numpy as np
import pytest
from scipy.stats import zscore

from offbeat.nets.mlp import MLP
from offbeat.policy.layers import run

KEY, SIZES = jax.random.key(0), (3, 16, 8, 2)
X = np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32)
call = jax.jit(MLP.__call__, static_argnums=2)


def filled(values, sizes=SIZES, **options):
    shapes = jax.eval_shape(lambda: MLP(KEY, sizes, **options))
    return jax.tree.map(lambda leaf: np.float32(values(size=leaf.shape)), shapes)


def random_network(**options):
    return filled(np.random.default_rng(1).normal, **options)


def test_weights_start_orthogonal_and_biases_at_zero():
    network = jax.jit(lambda key: MLP(key, SIZES, output_gain=0.01))(KEY)
    for layer, gain in zip(network.layers, (np.sqrt(2), np.sqrt(2), 0.01), strict=True):
        np.testing.assert_allclose(np.linalg.svdvals(layer.weight), gain, rtol=1e-5)
        assert not np.any(layer.bias)


@pytest.mark.parametrize("layer_norm", [False, True])
def test_the_network_and_its_frozen_form_match_numpy(layer_norm):
    network, x = random_network(layer_norm=layer_norm), X.astype(np.float64)
    for index, layer in enumerate(network.layers[:-1]):
        x = x @ layer.weight + layer.bias
        if layer_norm:
            x = zscore(x, axis=-1) * network.norms[index].scale + network.norms[index].bias
        x = x * (x > 0)
    expected = x @ network.layers[-1].weight + network.layers[-1].bias
    np.testing.assert_allclose(call(network, X), expected, atol=2e-4)
    np.testing.assert_allclose(call(network, X[0, 0]), expected[0, 0], atol=2e-4)
    np.testing.assert_allclose(run(network.frozen(), X), expected, atol=2e-4)


def test_bfloat16_rounds_only_between_hidden_layers():
    def error(sizes):
        rounded, exact = (call(random_network(sizes=sizes, bfloat16=flag), X) for flag in (True, False))
        return np.linalg.norm(rounded - exact) / np.linalg.norm(exact)

    assert error((3, 16, 2)) == 0
    assert 0 < error(SIZES) < 0.01


def test_dropout_drops_its_share_and_keeps_the_mean():
    network = filled(lambda size: np.ones(size), sizes=(1, 1, 1))
    hidden = np.asarray(call(network, np.full((20_000, 1), 2.0), 0.25, KEY)) - 1
    np.testing.assert_allclose(np.unique(hidden), [0, 3 / 0.75], rtol=1e-6)
    assert np.mean(hidden == 0) == pytest.approx(0.25, abs=0.015)
