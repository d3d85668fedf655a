"""A scripted player of ALE/Pong-v5, which sees only the four grey frames. Noise makes it a weaker one.

offbeat collect benchmarks/pong_player.py:play ALE/Pong-v5 --steps 20k --noise 0.2 --out data/pong
"""

import numpy as np

STAY, UP, DOWN = 0, 2, 3
COURT, OPEN, PADDLE = slice(14, 77), slice(11, 73), 74
"""The rows between the walls, the columns between the paddles, and a column of our paddle."""
BACKGROUND = 87
BRAKING, SLACK, AIM = 0.5, 2.5, 1.0
"""Steps for which the paddle glides on; rows of error that are let pass; rows to aim off centre."""


def play(frames):
    before, now = np.maximum(frames[-2:, COURT].astype(float) - BACKGROUND, 0)
    paddle, earlier = centre(now[:, PADDLE]), centre(before[:, PADDLE])
    if paddle is None or earlier is None:
        return STAY
    error = target(before[:, OPEN], now[:, OPEN]) - (paddle + BRAKING * (paddle - earlier))
    return STAY if abs(error) < SLACK else DOWN if error > 0 else UP


def target(before, now):
    """The row at which the ball will reach our side, or the middle if it is not coming."""
    height, width = now.shape
    (y0, x0), (y, x) = ((centre(frame.sum(1)), centre(frame.sum(0))) for frame in (before, now))
    if x0 is None or x is None or x <= x0:
        return height / 2
    speed = (y - y0) / (x - x0)
    unfolded = (y + speed * (width - x)) % (2 * height)
    # A ball that meets the paddle off its centre leaves at an angle that the opponent cannot follow.
    return min(unfolded, 2 * height - unfolded) + AIM * np.sign(speed)


def centre(brightness):
    return brightness @ np.arange(len(brightness)) / brightness.sum() if brightness.any() else None
