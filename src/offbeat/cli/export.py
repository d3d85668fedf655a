import sys

import offbeat


def export(policy: str, file: str, /) -> None:
    """Write a policy as an ONNX model: raw observations in, actions in your units out.

    Args:
        policy: A run's folder, an improve folder, one of its rounds, or a policy file.
        file: The model's name, ending in .onnx.
    """
    loaded = offbeat.load_policy(policy)
    loaded.export(file)
    if loaded.guarded:
        print("The policy was trained behind a guard, which the model does not hold.", file=sys.stderr)
    print(file)
