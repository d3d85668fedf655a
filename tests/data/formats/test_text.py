"""CSV and JSON Lines as people save them."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import content, refusal, save, seen

from offbeat import load_dataset

HEADER = ["episode", "step", "temp", "flow", "mode", "action", "reward", "terminated", "truncated"]
CLEAN = "episode,obs,action,reward\n0,1.5,0.25,1\n0,2.5,0.75,2\n1,3.5,0.5,4\n"


def plant(rng):
    rows = []
    for episode in range(4):
        length = int(rng.integers(1, 6))
        for step in range(length):
            temp, flow, action, reward = (rng.normal(size=4) * [20, 3000, 50, 1]).round(2).tolist()
            mode = str(rng.choice(["Été", "night, late", 'the "idle"; one']))
            ends = [step == length - 1 and episode % 2 == kind for kind in (0, 1)]
            rows.append([episode, step, temp, flow, mode, action, reward, *ends])
    return rows


@settings(max_examples=150)
@given(
    seed=st.integers(0, 99),
    separator=st.sampled_from(",;\t|"),
    number=st.sampled_from(["{}", "{:.6e}", "{:,.2f}", " {} "]),
    comma=st.booleans(),
    flag=st.sampled_from(
        [("False", "True"), ("FALSE", "TRUE"), ("0", "1"), ("0.0", "1.0"), ("", "x"), ("no", "Yes")]
    ),
    name=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    top=st.sampled_from(["", "Plant log\n\n", "sep=;\n", "# exported\nSite:,North\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    extras=st.sets(st.sampled_from(["blank", "units", "total", "again", "trailing", "shuffled", "reversed"])),
)
def test_any_dress_reads_the_same(
    tmp_path_factory, seed, separator, number, comma, flag, name, top, newline, encoding, quoting, extras
):
    def cell(value):
        if isinstance(value, float):
            return number.format(value).translate(str.maketrans(".,", ",.") if comma else {})
        return flag[value] if isinstance(value, bool) else value

    rng = np.random.default_rng(seed)
    rows = plant(rng)
    options = {"observation": ["temp", "flow"], "action_space": "continuous"}
    clean = load_dataset([dict(zip(HEADER, row, strict=True)) for row in rows], **options)
    order = rng.permutation(len(rows)) if "shuffled" in extras else range(len(rows))
    header, body = list(map(name, HEADER)), [list(map(cell, rows[at])) for at in order]
    body[2:2] = [[], [""] * 9] * ("blank" in extras) + [header] * ("again" in extras)
    units = [["", "", "°C", "l/s", "", "%", "EUR", "", ""]] * ("units" in extras)
    lines = [header, *units, *body]
    lines = [line[::-1] for line in lines] if "reversed" in extras else lines
    lines += [["Total", *[""] * 5, "12", "", ""]] * ("total" in extras)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    writer.writerows(line + [""] * ("trailing" in extras) for line in lines)
    path = tmp_path_factory.getbasetemp() / "dressed.csv"
    path.write_bytes((top + text.getvalue()).encode(encoding))
    assert content(load_dataset(path, **options)) == content(clean)


def test_a_fraction_after_50000_whole_numbers_is_kept(tmp_path):
    data = load_dataset(save(tmp_path, "obs,action,reward\n" + "1,0,1\n" * 50_000 + "0.6,1,0.6\n"))
    assert data.episodes[0].rewards[-1] == data.episodes[0].observations[-1, 0] == 0.6


def test_a_ragged_row_is_named(tmp_path):
    assert "row 5: 3 cells under 4 column names" in refusal(save(tmp_path, CLEAN + "1,2,3\n1,2,3,4\n"))


def test_unquoted_decimal_commas_between_commas_are_refused(tmp_path):
    path = save(tmp_path, "obs,action,reward\n1,5,0,25,1,0\n2,5,0,75,2,0\n")
    assert "row 2: 6 cells under 3 column names" in refusal(path)


def test_rows_of_only_decimal_commas_keep_their_header(tmp_path):
    data = load_dataset(save(tmp_path, "obs;action;reward\n1,5;0,25;1,0\n2,5;0,75;2,5\n"))
    assert data.returns.tolist() == [3.5] and "decimal commas" in data.describe()


@pytest.mark.parametrize("mark", [".", ","])
def test_a_number_that_reads_two_ways_asks(tmp_path, mark):
    path = save(tmp_path, f"obs;action;reward\n1;0;1{mark}234\n2;1;2{mark}000\n")
    assert f"row 2, column \"reward\": '1{mark}234' can be read two ways" in refusal(path)
    for decimal in ".,":
        expected = [1.234, 2] if decimal == mark else [1234, 2000]
        assert load_dataset(path, decimal=decimal).episodes[0].rewards.tolist() == expected


def test_other_columns_settle_a_thousands_mark(tmp_path):
    data = load_dataset(save(tmp_path, "obs;action;reward\n1,5;0;1.234\n2,25;1;2.000\n"))
    assert data.returns.tolist() == [3234]


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "-Infinity", "n/a", "NULL", "#DIV/0!", "Bad", "-"])
def test_a_missing_number_names_file_row_column_and_options(tmp_path, cell):
    path = save(tmp_path, "Title\n\n" + CLEAN.replace("2.5", cell))
    message = refusal(path)
    assert message.startswith(f'{path}, row 5, column "obs": empty')
    assert "--missing cut" in message and "--missing hold" in message
    assert seen(load_dataset(path, missing="hold"))[0] == [1.5, 1.5, 1.5]


@pytest.mark.parametrize("cell", ["about 2", "2.5 kW", "(2.5)", "2.5-", "2.5.1", "25%"])
def test_text_among_numbers_is_named(tmp_path, cell):
    assert f'row 3, column "obs": {cell!r} is not a number' in refusal(
        save(tmp_path, CLEAN.replace("2.5", cell))
    )


def test_numbers_with_units_are_not_categories(tmp_path):
    path = save(tmp_path, "obs,action,reward\n1,20%,1\n2,40%,1\n")
    assert "remove its unit" in refusal(path)
    assert load_dataset(path, categories="action").episodes[0].actions.tolist() == ["20%", "40%"]


def test_an_old_encoding_is_asked_for(tmp_path):
    path = save(tmp_path, "T °C,action,reward\n1,été,1\n", encoding="cp1252")
    assert "--encoding cp1252" in refusal(path)
    assert load_dataset(path, encoding="cp1252").episodes[0].actions.tolist() == ["été"]


def test_a_category_named_average_is_no_total(tmp_path):
    assert load_dataset(save(tmp_path, "action,obs,reward\nlow,1,1\naverage,2,1\n")).num_steps == 2


def test_an_unnamed_index_of_dates_is_the_time(tmp_path):
    rows = "".join(f"2026-01-0{day},{day},0.5,1\n" for day in (1, 2, 3, 7, 8))
    assert load_dataset(save(tmp_path, ",obs,action,reward\n" + rows)).lengths.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row of column names"),
        ("1,2,3\n4,5,6\n", "no row of column names"),
        ("obs,action,reward\n", "no rows under its header"),
        ("obs,obs,action,reward\n1,2,3,4\n", 'two columns named "obs"'),
        ('obs,action,reward\n1,"a,1\n2,b,1\n', "Check the quotes"),
        ("obs,action,reward,terminated\n1,1,1,maybe\n", "'maybe' is neither true nor false"),
        ('obs,action,reward\n"[1, 2]",1,1\n"[1]",1,1\n', "row 3, column \"obs\": '[1]' is not a list of 2"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, text, cause):
    assert cause in refusal(save(tmp_path, text))


def test_cells_that_hold_arrays(tmp_path):
    data = load_dataset(save(tmp_path, 'obs,action,reward\n"[1, 2]",[0.5 0.25],1\n"[3, 4]",[0.  1.5],1\n'))
    assert data.episodes[0].observations[:2].tolist() == [[1, 2], [3, 4]]
    assert data.episodes[0].actions.tolist() == [[0.5, 0.25], [0, 1.5]]


def test_a_compressed_file(tmp_path):
    (tmp_path / "log.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert load_dataset(tmp_path).returns.tolist() == [3, 4]


def test_json_lines_with_nested_objects_in_any_key_order(tmp_path):
    first = {"observation": {"arm": {"angles": [1, 2]}, "tool": "drill"}, "action": "go", "reward": 1}
    second = {"reward": 2, "action": "stop", "observation": {"tool": "saw", "arm": {"angles": [3, 4]}}}
    for name, text in (
        ("a.jsonl", f"{json.dumps(first)}\n\n{json.dumps(second)}"),
        ("a.json", json.dumps([first, second])),
    ):
        observations = load_dataset(save(tmp_path, text, name)).episodes[0].observations
        assert observations["arm"]["angles"][:2].tolist() == [[1, 2], [3, 4]]
        assert observations["tool"][:2].tolist() == ["drill", "saw"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"obs": 1, "act', "row 3: not JSON"),
        ('{"obs": 1, "action": 1}', 'row 3, column "reward"'),
        ("7", "row 3: 7 is not"),
    ],
)
def test_a_broken_json_line_is_named(tmp_path, line, cause):
    assert cause in refusal(save(tmp_path, '{"obs": 1, "action": 0, "reward": 1}\n\n' + line, "log.jsonl"))


def test_two_json_objects_on_a_line_are_refused(tmp_path):
    row = '{"obs": 1, "action": 0, "reward": 1}'
    assert "row 2: not JSON" in refusal(save(tmp_path, f"{row}\n{row}, {row}", "log.jsonl"))


def test_a_nested_object_that_a_row_lacks_is_empty_there(tmp_path):
    rows = [{"action": 0, "reward": 1}, {"obs": {"arm": {"angle": 2}}, "action": 0, "reward": 1}]
    path = save(tmp_path, "\n".join(map(json.dumps, rows)), "log.jsonl")
    assert 'row 1, column "obs.arm.angle": empty' in refusal(path)
