"""Ways to try actions that a fixed policy would not take: one file for each."""
