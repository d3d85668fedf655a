"""The best policy from a limited number of environment steps, and better ones from its logs.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that loading a policy or
asking for help does not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
