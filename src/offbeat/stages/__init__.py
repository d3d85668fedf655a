"""The stages that recipes are lists of."""
