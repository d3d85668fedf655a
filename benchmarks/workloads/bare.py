"""What the machine does with no learner in the way."""

import itertools

import numpy as np
from harness import answer, calls_a_second

PRODUCTS_A_CALL = 32


def products(seconds, precision):
    """GFLOP/s in the best of ten short spells. Inputs have the precision, and sums are float32."""
    import jax

    # Orthogonal, so that repeated products neither vanish nor overflow.
    matrix = np.linalg.qr(np.random.default_rng(0).normal(size=(256, 256)))[0].astype(np.float32)
    rounded, other, out = jax.numpy.asarray(matrix, precision), matrix.copy(), np.empty_like(matrix)

    @jax.jit
    def chain(weight):
        def step(_, x):
            return jax.lax.dot(x, weight, preferred_element_type=np.float32).astype(precision)

        return jax.lax.fori_loop(0, PRODUCTS_A_CALL, step, weight)

    def with_jax():
        chain(rounded).block_until_ready()

    def with_numpy():
        for _ in range(PRODUCTS_A_CALL):
            np.matmul(matrix, other, out=out)

    ways = [with_jax, with_numpy] * 5 if precision == "float32" else [with_jax] * 10
    best = max(calls_a_second(way, seconds / 30, skip=1) for way in ways)
    return best * PRODUCTS_A_CALL * 2 * 256**3 / 1e9


def simulator(seconds):
    """Steps a second with random actions that were drawn beforehand, resets included."""
    import gymnasium

    env = gymnasium.make("Hopper-v5").unwrapped
    env.reset(seed=0)
    actions = itertools.cycle(np.random.default_rng(0).uniform(-1, 1, (1000, 3)).astype(np.float32))

    def hundred_steps():
        for action in itertools.islice(actions, 100):
            if env.step(action)[2]:
                env.reset()

    return 100 * calls_a_second(hundred_steps, seconds, skip=2)


if __name__ == "__main__":
    answer(globals())
