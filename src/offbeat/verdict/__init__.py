"""Whether one policy is better than another, from logs alone."""
