"""Files as people have them give what clean Parquet gives, or a message that names the cause."""

import csv
import gzip
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_spark import InputError
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.config import loading
from recsys_spark.errors import explained
from recsys_spark.io.executors import executor_versions
from recsys_spark.io.session import SESSION_SETTINGS, with_settings
from recsys_spark.pipeline import training
from recsys_spark.pipeline.inputs import Inputs
from recsys_spark.progress import Stages
from tests.helpers import ROOT, latest, manifest, movies, published

DAY = 86_400
ROWS = pd.DataFrame(
    {
        "user_id": ["007", "7", "Zoë", "7"],
        "item_id": ["01", "01", "2", "2"],
        "rating": [3.5, 4.0, 0.0, 2.5],
        "timestamp": [1_704_067_200 + DAY * n for n in (0, 1, 33, 14)],
    }
)
DATED = ROWS.assign(timestamp=pd.to_datetime(ROWS.timestamp, unit="s"))
CSV = ROWS.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
EXPECTED = sorted(ROWS.itertuples(index=False, name=None))


@pytest.fixture
def load(spark, tmp_path):
    """Write files, and ingest them."""

    def run(files, settings=None, ratings=None, items=None):
        for name, content in files.items():
            (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pd.DataFrame | pa.Table):
                pq.write_table(pa.table(content), file)
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        paths = {
            "ratings": ratings or str(tmp_path / next(iter(files)).split("/")[0]),
            "items": items and str(tmp_path / items),
        }
        resolved = loading.resolve({"paths": paths, "input.max_rejected": 0}, settings or {})
        inputs = Inputs(spark, resolved, Stages(), None)
        with with_settings(spark, SESSION_SETTINGS), explained():
            return training.prepare(LocalRuntime(), inputs.table("ratings"), inputs.table("items"), resolved, Stages())

    return run


def entries(model):
    history = model.users.first().history
    ratings = history.ratings.tocoo()
    users, items = history.user_ids.take(ratings.row), model.data.catalog.ids.take(ratings.col)
    return sorted(zip(users.to_pylist(), items.to_pylist(), ratings.data, history.entry_times, strict=True))


READABLE = {
    "csv": {"r.csv": CSV},
    "tsv, compressed": {"r.tsv.gz": gzip.compress(ROWS.to_csv(index=False, sep="\t").encode())},
    "german excel": {
        "r.csv": "\ufeff"
        + DATED.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", lineterminator="\r\n")
    },
    "american dates": {"r.csv": DATED.to_csv(index=False, date_format="%m/%d/%y %I:%M %p")},
    "named months": {"r.csv": DATED.to_csv(index=False, date_format="%b %d, %Y")},
    "pandas, with its index and zones": {
        "r.csv": DATED.assign(timestamp=DATED.timestamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")).to_csv()
    },
    "all quoted, with a mark": {"r.csv": "\ufeff" + ROWS.to_csv(index=False, quoting=1)},
    "titles, blanks and padding": {
        "r.csv": f"sep=,\nRatings, by user; 2024\n,,,\n\n{CSV.replace(',', ' , ')}\n,,,\n  \n"
    },
    "other names": {"r.txt": "User-ID|Movie.ID|Book Rating|TS\n" + BODY.replace(",", "|")},
    "a review over two lines": {"r.csv": ROWS.assign(review='Good,\n"very" good').to_csv(index=False)},
    "a folder with a header in each file": {
        "r/a.csv": ROWS[:2].to_csv(index=False),
        "r/b.csv": ROWS[2:].to_csv(index=False),
        "r/_SUCCESS": "",
    },
    "no extension": {"export": CSV},
    "json lines": {"r.jsonl": ROWS.to_json(orient="records", lines=True)},
    "milliseconds": {"r.parquet": ROWS.assign(timestamp=ROWS.timestamp * 1000)},
    "nanoseconds": {"r.parquet": DATED.astype({"timestamp": "datetime64[ns]"})},
    "dates": {"r.parquet": DATED.assign(timestamp=DATED.timestamp.dt.date)},
    "dots and spaces": {"r.parquet": ROWS.rename(columns={"user_id": "user.id", "item_id": "Item `Id`"})},
    "partitions": {"r/day=1/part-0": ROWS[:1], "r/day=2/part-0": ROWS[1:]},
    "types that spark lacks": {
        "r.parquet": pa.table(ROWS)
        .append_column("at", pa.array([1] * 4, pa.time64("ns")))
        .append_column("key", pa.array([uuid.UUID(int=1).bytes] * 4, pa.binary(16)))
    },
}


@pytest.mark.parametrize("files", READABLE.values(), ids=READABLE)
def test_no_settings_are_needed(load, files):
    assert entries(load(files)) == EXPECTED


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({"r.dat": BODY.replace(",", "::")}, loading.from_file(ROOT / "conf" / "movielens-dat.toml")),
        ({"u.data": BODY.replace(",", "\t")}, loading.from_file(ROOT / "conf" / "movielens-tab.toml")),
        ({"r.csv": CSV.encode("cp1252")}, {"input.encoding": "windows-1252"}),
        ({"r.txt": CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")}, {"input.encoding": "UTF-16"}),
        ({"r.csv": DATED.to_csv(index=False, date_format="%Y%m%d")}, {"input.time_format": "%Y%m%d"}),
        (
            {"r.csv": "who,what,stars,when\n" + BODY},
            {"columns": {"user": "who", "item": "What", "rating": "stars", "timestamp": "when"}},
        ),
        ({"r.csv": CSV + "9,9,4.5,5\n9,8,4.5,\n"}, {"input.filter": "timestamp > 1000 and rating <= 4"}),
        ({"r.csv": CSV + "# a comment\n"}, {"input.ratings.options.comment": "#"}),
    ],
)
def test_settings_read_the_rest(load, files, settings):
    assert entries(load(files, settings)) == EXPECTED


def test_globs_catalog_tables_and_other_formats(load, spark, tmp_path):
    assert entries(load({"a.csv": CSV, "b.txt": "notes"}, ratings=f"{tmp_path}/*.csv")) == EXPECTED
    spark.createDataFrame(ROWS).createOrReplaceTempView("nightly")
    assert entries(load({}, ratings="nightly")) == entries(load({}, ratings="table:nightly")) == EXPECTED
    spark.table("nightly").write.orc(str(tmp_path / "orc"))
    assert entries(load({}, {"input.ratings.format": "orc"}, ratings=str(tmp_path / "orc"))) == EXPECTED


def test_times_do_not_depend_on_the_session_zone(load, spark):
    with with_settings(spark, {"spark.sql.session.timeZone": "America/Los_Angeles"}):
        for times in (
            DATED.timestamp.astype("datetime64[us]"),
            DATED.timestamp.astype("datetime64[us]").dt.tz_localize("UTC"),
        ):
            assert entries(load({"r.parquet": DATED.assign(timestamp=times)})) == EXPECTED


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_ids_are_widened_when_one_days_files_need_it(load, spark, names):
    small = ROWS.assign(user_id=np.arange(4, dtype=np.int32))
    files = {f"r/{names[0]}.parquet": small, f"r/{names[1]}.parquet": small.assign(user_id=2**40 + np.arange(4))}
    if spark.version.startswith("3."):
        with pytest.raises(InputError, match="'user_id'"):
            load(files)
    else:
        assert {row[0] for row in entries(load(files))} == {str(base + n) for base in (0, 2**40) for n in range(4)}


def test_ids_that_pandas_made_floats_are_integers_again(load):
    data = load({"r.parquet": ROWS.assign(user_id=[1, 2, None, 3])}, {"input.max_rejected": 0.3}).data
    assert (data.stats.user_kind.name, data.account.reasons) == ("int64", {"missing user_id": 1})


REFUSED = {
    "could have the day or the month first.*input.time_format": {
        "r.csv": DATED[:3].to_csv(index=False, date_format="%d/%m/%Y")
    },
    "unreadable time.*last week": {"r.csv": CSV + "1,1,3,last week\n"},
    "input.encoding": {"r.csv": CSV.encode("cp1252")},
    "UTF-16": {"r.csv": CSV.encode("utf-16")},
    "bytes that do not fit": {
        "r.jsonl": ROWS.to_json(orient="records", lines=True, force_ascii=False).encode("cp1252")
    },
    "'stars' could be it": {"r.csv": CSV.replace("rating", "stars")},
    "'points' could be it": {"r.parquet": ROWS.rename(columns={"rating": "points"})},
    "could be the item: 'movieId', 'sku'.*columns.item": {
        "r.parquet": ROWS.rename(columns={"item_id": "movieId"}).assign(sku=1)
    },
    "input.ratings.names": {"r.csv": BODY},
    "more fields than the header": {"r.csv": ROWS.to_csv(index=False).replace(".", ",")},
    "rating is not a number.*four": {"r.csv": CSV + "1,1,four,5\n"},
    "not valid JSON": {"r.jsonl": ROWS.to_json(orient="records", lines=True) + '{"user_id": '},
    "different orders": {
        "r/a.csv": CSV,
        "r/b.csv": ROWS[["item_id", "user_id", "rating", "timestamp"]].to_csv(index=False),
    },
    "rounded by a spreadsheet": {"r.csv": CSV + "1,9.78032E+12,3,5\n"},
    "quote is not closed": {"r.csv": f'{HEADER}\n"{BODY}'},
    "several kinds": {"r/a.csv": CSV, "r/b.parquet": ROWS},
    r"\.xlsx": {"r.xlsx": b"PK"},
    "delta": {"r/a.parquet": ROWS, "r/_delta_log/0.json": "{}"},
    "r.parquet": {"r.parquet": CSV},
    "missing rating": {"r/a.parquet": ROWS.drop(columns="rating"), "r/b.parquet": ROWS},
    "type of column 'user_id'": {"r/a.parquet": ROWS.assign(user_id=1), "r/b.parquet": ROWS},
    "no rows": {"r.csv": HEADER},
    "over 1000 bytes": {"r.csv": CSV + "x" * 2000 + ",1,3,5\n"},
}


@pytest.mark.parametrize(("message", "files"), REFUSED.items(), ids=REFUSED)
def test_the_cause_is_named(load, message, files):
    with pytest.raises(InputError, match=f"(?s){message}") as refusal:
        load(files)
    assert len(str(refusal.value)) < 600


def test_a_count_that_could_be_thousands_needs_the_decimal_mark(load):
    files = {"r.csv": "user;item;plays\n1;1;1.234\n1;2;7\n"}
    with pytest.raises(InputError, match=r"input\.decimal"):
        load(files, {"feedback": "implicit"})
    assert list(load(files, {"feedback": "implicit", "input.decimal": ","}).data.catalog.means) == [1234, 7]


def test_items_as_text(load):
    items = '\ufeffFilms\n;movieId;Title;price\n0;01;"Good, Bad; ""Ugly""\nThe";1,5\n1;2;Amélie;\n'
    table = load({"r.csv": CSV, "i.csv": items}, items="i.csv").data.catalog.table
    assert table.to_pydict() == {"title": ['Good, Bad; "Ugly"\nThe', "Amélie"], "price": [1.5, None]}
    with pytest.raises(InputError, match=r"input\.encoding"):
        load({"r.csv": CSV, "i.csv": items[1:].encode("cp1252")}, items="i.csv")
    with pytest.raises(InputError, match="more fields than the header"):
        load({"r.csv": CSV, "i.csv": "id,title\n01,Good, Bad\n"}, items="i.csv")


def test_text_and_parquet_give_the_same_run(cli, tmp_path):
    ratings, items = movies()
    ratings = pd.concat([ratings, ratings[:1].assign(user_id=999, rating=99)])
    for name, table in (("ratings", ratings), ("items", items)):
        table.to_parquet(tmp_path / f"{name}.parquet")
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    for kind in ("csv", "parquet"):
        tables = [f"--{name}={tmp_path}/{name}.{kind}" for name in ("ratings", "items")]
        assert "1 rejected" in cli("run", *tables, "--output", tmp_path / kind, "--set=output.report=false")
    text = published(tmp_path / "csv", "predictions").astype({"user_id": int, "item_id": int})
    pd.testing.assert_frame_equal(
        text.sort_values(["user_id", "item_id"], ignore_index=True), published(tmp_path / "parquet", "predictions")
    )
    assert list(pd.read_parquet(latest(tmp_path / "csv") / "rejected").iloc[0]) == [
        "999",
        str(ratings.item_id.iloc[0]),
        "99",
        "rating outside 0.5 to 5",
    ]
    assert manifest(tmp_path / "csv")["rows"]["rejected"] == 1

    printed = cli("check", *tables, "--users", tmp_path / "ratings.csv")
    for fact in (
        "rating = rating",
        "1 rejected",
        "scale 0.5 to 5",
        "90 of 90 rated items",
        "150 of their 151",
        "genres as list",
        "1 block",
        "scipy",
    ):
        assert fact in printed


def test_a_package_that_the_executors_lack_is_named(spark):
    with pytest.raises(InputError, match="cannot import absent_package"):
        executor_versions(spark, ("recsys_spark", "absent_package"))


@pytest.mark.parametrize("time_format", [None, "%d.%m.%Y %H:%M"])
def test_a_filter_compares_times_as_times(load, time_format):
    files, later = (
        {"r.csv": DATED.to_csv(index=False, date_format=time_format)},
        {"input.filter": "timestamp >= '2024-01-10'"},
    )
    assert entries(load(files, later | {"input.time_format": time_format})) == [
        row for row in EXPECTED if row[1] == "2"
    ]
    with pytest.raises(InputError, match="ratng"):
        load(files, {"input.filter": "ratng > 3"})
    if time_format:
        with pytest.raises(InputError, match=r"input\.time_format"):
            load(files, later)


def test_nested_json_and_truth_values(load):
    lines = "\n".join(json.dumps({"user": {"id": n}, "item": {"id": 2}, "rating": n == 1}) for n in (1, 2))
    assert list(load({"r.jsonl": lines}).data.catalog.means) == [0.5]


@pytest.mark.parametrize("prices", ['"1,234",999.5', '"$1,234.0",$999.5', '"1.234,0","999,5"', '1 234,"999,5"'])
def test_item_numbers_with_grouped_thousands(load, prices):
    first, second = next(csv.reader([prices]))
    items = f'id,price,sold\r\n01,"{first}",True\n2,"{second}",False\r\n'
    assert load({"r.csv": CSV, "i.csv": items}, items="i.csv").data.catalog.table.to_pydict() == {
        "price": [1234, 999.5],
        "sold": [True, False],
    }
