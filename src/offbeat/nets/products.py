"""Matrix products in either precision, which are most of the time of an update."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array


def on_processor() -> bool:
    return jax.default_backend() == "cpu"


def has_bfloat16() -> bool:
    """Whether this hardware multiplies bfloat16 natively. Elsewhere it is slower than float32."""
    if not on_processor():
        return float(getattr(jax.devices()[0], "compute_capability", 0)) >= 8
    processors = Path("/proc/cpuinfo")
    return processors.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(processors.read_text().split())


def product(x: Array, weight: Array, bfloat16: bool) -> Array:
    """`x @ weight` as float32, with both rounded to bfloat16 first if asked, in the backward pass too."""
    if bfloat16:
        return _rounded_product(x, weight)
    narrow = 1 < weight.shape[1] <= weight.shape[0] // 4
    return _narrow_product(x, weight) if narrow and on_processor() else x @ weight


def _contract(left: Array, right: Array, left_axis: int, right_axis: int) -> Array:
    # Contracting the arrays as they lie is a third faster than transposing them first.
    axes = (((left_axis,), (right_axis,)), ((), ()))
    return jax.lax.dot_general(left, right, axes, preferred_element_type=jnp.float32)


def _forward(x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    x, weight = x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
    return _contract(x, weight, 1, 0), (x, weight)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (x, weight), gradient = saved, gradient.astype(jnp.bfloat16)
    return _contract(gradient, weight, 1, 1), _contract(x, gradient, 0, 0)


@jax.custom_vjp
def _rounded_product(x: Array, weight: Array) -> Array:
    return _forward(x, weight)[0]


_rounded_product.defvjp(_forward, _backward)


@jax.custom_vjp
def _narrow_product(x: Array, weight: Array) -> Array:
    return x @ weight


def _narrow_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Transposes the two narrow arrays, where XLA would transpose the wide one."""
    (x, weight), as_it_is = saved, jax.lax.optimization_barrier
    return gradient @ weight.T, as_it_is(as_it_is(gradient.T) @ x).T


_narrow_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _narrow_backward)
