import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offbeat import InputError
from offbeat.study.scores import Score, read_scores, write_scores

NAMES = st.text("a1=+-@'\", é\n", min_size=1).map(str.strip).filter(bool)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.builds(Score, NAMES, NAMES, st.integers(0, 2**32), NUMBERS, st.none(), st.none() | NUMBERS))
def test_scores_come_back_as_they_were(tmp_path_factory, score):
    path = tmp_path_factory.mktemp("scores") / "scores.csv"
    write_scores(path, [score])
    assert read_scores(path) == [score]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'task'"),
        ("task,method,seed,return\n", "no column 'score'"),
        ("task,method,seed,score\na,b,0,1,5\n", "row 2 has 5 cells"),
        ("task,method,seed,score\na,b,0,\n", 'row 2, column "score": empty'),
        ("task,method,seed,score\na,b,0,nan\n", "not a finite number"),
        ("task,method,seed,score\na,b,0.5,1\n", "not a whole number"),
        ("task,method,seed,score\na,b,0,1\n\na,b,0,2\n", "row 4 repeats"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scores(tmp_path / "scores.csv")


def test_the_evidence_goes_on_from_its_csv_file_alone(tmp_path, capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "studies" / "run.py"))
    evidence = script["Evidence"](script["HERE"] / "hammer.toml", tmp_path)
    evidence.merge([Score("hammer", "random", 0, 0), Score("hammer", "sac", 2, 30)])
    for seed in (0, 1):
        returns = {"sac": 10 + 10 * seed, "sac-val": 20, "iql-buffer": 40}
        evidence.merge([Score("hammer", method, seed, score) for method, score in returns.items()])
    assert [evidence.lacks("hammer", seed) for seed in range(4)] == [False, False, True, False]

    common = ["hammer", "--results", str(tmp_path)]
    assert script["main"]([*common, "--out", str(tmp_path / "out"), "--seeds", "0", "1"]) == 0
    assert not (tmp_path / "out").exists()
    script["main"]([*common, "--tables"])
    printed = capsys.readouterr().out
    assert "7 of 9 runs" in printed
    assert "| iql-buffer | **200** ± 0 |" in printed
