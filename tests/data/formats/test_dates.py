from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import columns, refusal, seen

from offbeat import load_dataset

DAYS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%m/%d/%y",
]
HOURS = [" %H:%M", "T%H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", ", %H:%M:%S", " %H:%M:%S%z", " %H:%M UTC"]


def starts(data):
    return [notes["start"] for notes in data.notes]


@settings(max_examples=60)
@given(st.sampled_from(DAYS), st.sampled_from(HOURS), st.integers(1, 12), st.permutations(range(9)))
def test_any_spelling_gives_the_same_times(day, hour, month, order):
    moments = [datetime(2026, month, 12, tzinfo=UTC) + timedelta(hours=5 * at) for at in range(9)]
    log = columns(time=[moments[at].strftime(day + hour) for at in order], obs=list(order))
    data = load_dataset(log, episode_length=1)
    assert starts(data) == [moment.timestamp() for moment in moments]
    assert [episode[0] for episode in seen(data)] == list(range(9))


def test_a_date_that_reads_two_ways_asks_and_is_remembered():
    log = columns(date=["01/02/2026", "02/02/2026", "03/02/2026"])
    assert (
        "'01/02/2026' can be read two ways: give --date-format %d/%m/%Y or --date-format %m/%d/%Y"
        in refusal(log)
    )
    earlier = load_dataset(columns(date=["29/01/2026", "30/01/2026", "31/01/2026"]))
    for data in (load_dataset(log, date_format="%d/%m/%Y"), load_dataset(log, reading=earlier.reading)):
        assert data.notes[0]["date"] == "2026-02-01 00:00:00" and data.lengths.tolist() == [3]


def test_a_whole_format_of_ones_own_beside_a_step_column():
    log = columns(time=["2026_032 10h00", "2026_032 10h30"], step=[0, 1])
    assert load_dataset(log, date_format="%Y_%j %Hh%M").notes[0]["date"] == "2026-02-01 10:00:00"


def test_the_day_and_the_hour_in_two_columns():
    data = load_dataset(
        columns(Date=["14.03.2026", "13.03.2026", "14.03.2026"], Time=["01:00", "23:00", "0:00"])
    )
    assert seen(data) == [[1, 2, 0, 0]] and data.notes[0]["date"] == "2026-03-13 23:00:00"


def test_offsets_carry_a_series_over_the_change_of_clocks():
    times = [f"2026-10-25T{hour}" for hour in ("01:00+02:00", "02:00+02:00", "02:00+01:00", "03:00+01:00")]
    assert load_dataset(columns(time=times)).lengths.tolist() == [4]


def test_an_hour_that_comes_twice_is_refused_or_cut_out():
    log = columns(time=[f"2026-10-25 0{hour}:00" for hour in (0, 1, 2, 2, 3, 4, 5)])
    assert "the same time as row 2" in refusal(log)
    assert load_dataset(log, missing="cut").lengths.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["2026-01-01", "yesterday"], "row 1, column \"time\": 'yesterday' is not a date"),
        (["13/01/2026", "01/14/2026"], "'01/14/2026' is not a date in the format %d/%m/%Y"),
        (["2026-01-01 00:00Z", "2026-01-01 01:00"], "has no time zone"),
    ],
)
def test_a_bad_date_is_named(times, cause):
    assert cause in refusal(columns(time=times))
