"""The frozen policy: layers, heads and files, with no JAX."""
