"""Small environments to try offbeat on."""
