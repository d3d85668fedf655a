"""Environments: making them, running copies, and counting their steps."""
