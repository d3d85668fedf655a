"""Recipes, and the plans that they resolve to."""
