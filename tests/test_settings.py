from typing import Literal

import numpy as np
import pytest

from offbeat import InputError
from offbeat.settings import Count, Positive, Share, Widths, read


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("110k", int, 110_000),
        (" 1.05M", int, 1_050_000),
        ("100,000", int, 100_000),
        ("1_000", int, 1000),
        ("1e5", int, 100_000),
        (1e5, int, 100_000),
        (np.int64(3), Count, 3),
        ("3e-4", Positive[float], 3e-4),
        ("TRUE", bool, True),
        ("64, 64", Widths, (64, 64)),
        ("256,256", Widths, (256, 256)),
        ([8], Widths, (8,)),
        ("None", Count | None, None),
        ("Episode", Positive[int] | Literal["episode"], "episode"),
    ],
)
def test_values_are_read_as_people_type_them(value, kind, expected):
    found = read("x", value, kind)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("1.5", int),
        ("0,5", float),
        ("nan", float),
        (True, int),
        (0, Positive[int]),
        (2, Share),
        ("8,0", Widths),
    ],
)
def test_other_values_are_refused(value, kind):
    with pytest.raises(InputError, match="x must be"):
        read("x", value, kind)
