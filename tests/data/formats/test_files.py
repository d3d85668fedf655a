"""Every container that holds a log, and folders and globs of them."""

from datetime import datetime

import duckdb
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from gymnasium.spaces import Box
from tables import columns, content, refusal, save, seen, unseen

from offbeat import load_dataset
from offbeat.data.formats.parquet import connect
from offbeat.data.logs import log

SERIES = pd.DataFrame(
    {
        "timestamp": pd.to_datetime([f"2026-03-01 0{hour}:00" for hour in (0, 0, 1, 1, 2, 2, 5, 5, 6, 6)]),
        "Unit": ["b", "a"] * 5,
        "temp": [1.234, 2.5, 3.0, -4.125, 5.5, 6.001, 7.5, 8.0, 9.25, 1e-7],
        "pump": [True, False] * 5,
        "mode": ["eco", "boost", "boost", "eco", "eco"] * 2,
        "action": [0, 2, 3, 3, 2] * 2,
        "reward": np.arange(10) / 4,
    }
)


def parquet(path, query):
    path.parent.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as connection:
        connection.register("series", SERIES)
        connection.execute(f"COPY ({query}) TO ? (FORMAT parquet)", [str(path)])
    return path


WRITERS = {
    "csv": lambda path: SERIES.to_csv(path),
    "tsv": lambda path: SERIES.to_csv(path, sep="\t", index=False),
    "jsonl": lambda path: SERIES.to_json(path, orient="records", lines=True, date_format="iso"),
    "xlsx": lambda path: SERIES.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda path: parquet(path, "FROM series"),
    "npz": lambda path: np.savez(
        path,
        **{
            name: np.array(cells.tolist()) if name in ("Unit", "mode") else cells
            for name, cells in SERIES.items()
        },
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_series(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"log.{suffix}")
    data, frame = load_dataset(tmp_path / f"log.{suffix}"), load_dataset(SERIES)
    assert content(data) == content(frame)
    assert data.returns.tolist() == [2.25, 4, 1.5, 3.5]
    assert [(notes["unit"], notes["date"][11:13]) for notes in data.notes] == [
        ("a", "00"),
        ("a", "05"),
        ("b", "00"),
        ("b", "05"),
    ]


def test_formats_mix_in_one_log(tmp_path):
    SERIES[:4].to_csv(tmp_path / "1.csv", index=False)
    parquet(
        tmp_path / "2.parquet", "SELECT * REPLACE (timestamp::TIMESTAMP_NS AS timestamp) FROM series OFFSET 4"
    )
    assert content(load_dataset(tmp_path)) == content(load_dataset(SERIES))


def test_a_log_too_long_to_cache_reads_the_same(tmp_path, monkeypatch):
    expected = content(load_dataset(SERIES))
    monkeypatch.setattr(log, "_CACHED_ROWS", 0)
    assert content(load_dataset(parquet(tmp_path / "log.parquet", "FROM series"))) == expected


def test_frames_with_an_index_zones_and_their_own_types():
    frame = SERIES.astype({"mode": "category", "action": "Int64", "temp": "Float64"}).set_index("timestamp")
    assert content(load_dataset(frame.tz_localize("UTC").rename_axis(None))) == content(load_dataset(SERIES))
    frame.iloc[3, 1] = pd.NA
    assert 'row 3, column "temp": empty' in refusal(frame)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_of_files_and_folders_are_not_data(tmp_path, suffix):
    for name, reward in (("run[1]", 1), ("run1", 2)):
        path = tmp_path / "reward=7" / f"{name}.{suffix}"
        if suffix == "csv":
            save(path.parent, f"obs,action,reward\n1,1,{reward}\n", path.name)
        else:
            parquet(path, f"SELECT 1 AS obs, 1 AS action, {reward} AS reward")
    assert load_dataset(tmp_path / "reward=7" / f"run[1].{suffix}").returns.tolist() == [1]
    assert sorted(load_dataset(f"{tmp_path}/*/run*.{suffix}").returns) == [1, 2]


def test_the_database_reaches_one_file_and_no_extension(tmp_path):
    ours, other = save(tmp_path, "a\n1\n", "ours.csv"), save(tmp_path, "a\n2\n", "other.csv")
    with connect(ours) as connection:
        assert connection.read_csv(str(ours)).fetchall() == [(1,)]
        with pytest.raises(duckdb.PermissionException):
            connection.read_csv(str(other))
        for setting in (
            "autoinstall_known_extensions",
            "autoload_known_extensions",
            "enable_external_access",
        ):
            assert connection.execute("SELECT current_setting(?)", [setting]).fetchall() == [(False,)]


def test_parquet_lists_structs_decimals_and_odd_names(tmp_path, monkeypatch):
    monkeypatch.setattr("offbeat.data.formats.parquet._LIST_CELLS", 4)
    query = """SELECT {'grid': [[i, 1], [2, 3], [4, 5]], 'x"y': i / 2} AS obs, [0.5, i]::FLOAT[] AS action,
               (i / 4)::DECIMAL(5, 2) AS reward FROM range(3) AS rows(i)"""
    episode = load_dataset(parquet(tmp_path / "it's.parquet", query)).episodes[0]
    assert episode.observations["grid"][2].tolist() == [[2, 1], [2, 3], [4, 5]]
    assert episode.observations['x"y'].tolist() == [0, 0.5, 1, 1]
    assert episode.actions[2].tolist() == [0.5, 2] and episode.rewards.tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("1.5", "NULL"),
        ("1", "NULL"),
        ("1", "'nan'::FLOAT"),
        ("1", "'inf'::FLOAT"),
        ("[1, 2]", "[1, NULL]"),
        ("[1]", "NULL"),
        ("'a'", "NULL"),
    ],
)
def test_a_missing_value_in_parquet_is_named(tmp_path, good, bad):
    query = f"SELECT if(i = 1, {bad}, {good}) AS obs, 1 AS action, 1 AS reward FROM range(3) AS rows(i)"
    assert 'row 2, column "obs": empty' in refusal(parquet(tmp_path / "log.parquet", query))


def test_a_workbook_with_several_tables_asks_for_the_sheet(tmp_path):
    book = openpyxl.Workbook()
    for name, reward in (("March", 1.234), ("April", 2)):
        sheet = book.create_sheet(name)
        for row in (["time", "obs", "action", "reward"], [datetime(2026, 1, 1), "1,5", 1, reward]):
            sheet.append(row)
    book.save(path := tmp_path / "log.xlsx")
    assert "several sheets (March, April)" in refusal(path)
    assert "did you mean 'April'" in refusal(path, sheet="Apirl")
    data = load_dataset(path, sheet="march")
    assert data.returns.tolist() == [1.234] and seen(data) == [[1.5, 1.5]]


@pytest.mark.parametrize("explicit", [False, True])
def test_d4rl(tmp_path, explicit):
    observations = np.arange(12, dtype=np.float32).reshape(6, 2)
    with h5py.File(tmp_path / "hopper.hdf5", "w") as file:
        file.update(observations=observations, actions=np.sin(observations), rewards=np.ones(6))
        file.update(terminals=np.arange(6) == 1, timeouts=np.arange(6) == 4)
        file.update({"infos/qpos": observations, "infos/action_log_probs": np.ones(6)})
        file.update({"metadata/algorithm": "SAC", "metadata/policy/fc0/weight": np.ones((9, 2))})
        file.update({"next_observations": observations + 2} if explicit else {})
    data = load_dataset(tmp_path / "hopper.hdf5", action_space=Box(-1, 1, (2,)))
    assert data.spaces.observation.space == Box(-np.inf, np.inf, (2,))
    assert data.lengths.tolist() == [2, 3, 1] and data.terminated.tolist() == [True, False, False]
    assert data.complete.tolist() == [True, True, False] and unseen(data) == [not explicit] * 3


def test_a_folder_is_read_in_natural_order_without_its_clutter(tmp_path):
    for name, reward in (("run10.csv", 10), ("run2.csv", 2), ("sub/run3.csv", 3)):
        save(tmp_path, f"step,obs,action,reward\n0,1,0,{reward}\n1,1,1,0\n", name)
    for name in ("notes.txt", "~$run2.xlsx", ".hidden.csv", "plot.png"):
        save(tmp_path, "clutter", name)
    assert load_dataset(tmp_path).returns.tolist() == [2, 10, 3]
    assert load_dataset([tmp_path, tmp_path / "sub/../run2.csv"]).returns.tolist() == [2, 10, 3]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "hdf5", "npz", "csv.gz", "pkl"])
def test_a_damaged_or_unknown_file_is_named(tmp_path, suffix):
    assert f"log.{suffix}" in refusal(save(tmp_path, "not what its name says", f"log.{suffix}"))


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "log.npz", **columns(obs=np.array([{}, {}])))
    assert "plain arrays" in refusal(tmp_path / "log.npz")


def test_what_is_no_source_is_refused(tmp_path):
    assert "no dataset at" in refusal(tmp_path / "nothing.csv")
    assert "no log, run or dataset in" in refusal(tmp_path)
    assert "Cannot read a ndarray" in refusal(np.ones((3, 3)))
    assert "empty" in refusal([])
    assert '"obs" has 3 rows, and the others 2' in refusal(columns(step=[0, 1], obs=[1, 2, 3]))


def test_parquet_names_that_duckdb_treats_specially_are_plain_columns(tmp_path):
    query = "SELECT i AS zz, i + 20.5 AS Zq, [i, -i] AS pair, -i AS file_row_number, 1 AS action, 1 AS reward"
    path = parquet(tmp_path / "log.parquet", f"{query} FROM range(3) r(i)")
    path.write_bytes(path.read_bytes().replace(b"Zq", b"ZZ"))  # DuckDB cannot write such a pair of names
    data = load_dataset(path, observation=["ZZ", "zz", "pair"])
    assert data.episodes[0].observations[:3].tolist() == [[20.5, 0, 0, 0], [21.5, 1, 1, -1], [22.5, 2, 2, -2]]


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMP_NS"])
def test_a_missing_time_in_parquet_is_an_empty_cell(tmp_path, kind):
    time = f"CASE WHEN reward != 0.5 THEN timestamp::{kind} END AS timestamp"
    path = parquet(tmp_path / "log.parquet", f"SELECT * REPLACE ({time}) FROM series")
    assert 'row 3, column "timestamp": empty' in refusal(path)


@pytest.mark.parametrize("name", ["log.parquet", "log.npz", "log.xlsx", "log.csv.gz", "log.jsonl", "log.h5"])
def test_a_cut_file_is_refused_by_name(tmp_path, name):
    path = tmp_path / name
    if name == "log.h5":
        with h5py.File(path, "w") as file:
            file.update(columns(obs=np.arange(9.0)))
    else:
        WRITERS[name.split(".")[1]](path)
    content = path.read_bytes()
    for size in (0, 9, len(content) // 2, len(content) - 9):
        path.write_bytes(content[:size])
        assert name in refusal(path)
