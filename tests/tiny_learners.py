"""Learners that are quick to compile and to train."""

from offbeat import IQL, PEX, SAC, CalQL

SMALL = {"hidden": (8,), "batch_size": 16}
TINY_SAC, TINY_IQL, TINY_PEX = SAC(**SMALL), IQL(**SMALL), PEX(**SMALL)
TINY_CALQL = CalQL(actor_hidden=(8,), critic_hidden=(8,), batch_size=16)


def tiny(recipe):
    """Settings that shrink the networks of one of Paper A's recipes."""
    settings = {f"online.learner.{key}": value for key, value in SMALL.items()}
    if not recipe.startswith("sac"):
        settings["offline.learner"] = TINY_CALQL if "calql" in recipe else TINY_IQL
    if recipe.endswith(("ft", "pex")):
        settings["finetune.learner"] = TINY_PEX if "pex" in recipe else settings["offline.learner"]
    return settings
