"""Networks, distributions and the optimiser, in JAX."""

import jax

from offbeat.policy.frozen import PARTS

# Networks hold a policy's layers as their weights, and compiled code returns whole actors.
for _part in PARTS.values():
    jax.tree_util.register_dataclass(_part)
