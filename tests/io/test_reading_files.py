"""No single file, folder name or spelling decides for a whole table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_spark import InputError
from recsys_spark.config import loading
from recsys_spark.errors import explained
from recsys_spark.io import columns, footers, names, sources
from recsys_spark.io.names import PROBLEM

ROWS = pd.DataFrame({"user_id": [1, 2], "item_id": [10, 20], "rating": [4.0, 2.0]})
SECRET = "hunter2"


@pytest.fixture
def write(tmp_path):
    def run(files):
        for name, content in files.items():
            (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                file.write_text(content)
            else:
                pq.write_table(pa.table(content), file)

    return run


@pytest.fixture
def read(spark, tmp_path, write):
    """Write files, and give the rows of the table in their standard form."""

    def run(files, settings=None, table="ratings", at="t"):
        write(files)
        resolved = loading.resolve(settings or {})
        with explained():
            frame = columns.standard(sources.read_table(spark, f"{tmp_path}/{at}", table, resolved), table, resolved)
            return sorted(map(tuple, frame.drop(PROBLEM).collect()), key=str)

    return run


@pytest.mark.parametrize("through_spark", [False, True])
def test_a_column_that_the_smallest_file_lacks_is_kept(read, monkeypatch, through_spark):
    monkeypatch.setattr(footers, "is_connect", lambda _: through_spark)
    odd = pa.table({"user_id": [3], "item_id": [30], "at": pa.array([1], pa.time64("ns"))})
    full = pa.table(ROWS).append_column("at", pa.array([1, 2], pa.time64("ns")))
    assert read({"t/a.parquet": odd, "t/b.parquet": full}) == [(1, 10, 4), (2, 20, 2), (3, 30, None)]


def test_times_that_spark_wrote_survive_beside_an_unreadable_column(read, tmp_path):
    rows = {
        "user": [1],
        "item": [2],
        "ts": pa.array([10**15], pa.timestamp("us")),
        "at": pa.array([1], pa.time64("ns")),
    }
    pq.write_table(pa.table(rows), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert read({}, at="a.parquet")[0][2].timestamp() == 10**9


@pytest.mark.parametrize("other", ["user,item,rating\n1,2,3\n", "movie_id,customer_id\n1,2\n", "n,user,item\n0,1,2\n"])
def test_text_files_with_other_columns_are_refused(read, other):
    with pytest.raises(InputError, match="same header"):
        read({"t/a.csv": "user,item\n" + "5,6\n" * 20, "t/b.csv": other})


def test_headers_may_spell_a_column_differently(read):
    assert read({"t/a.csv": "user,item\n1,2\n", "t/b.csv": "userId,movie_id\n3,4\n"}) == [("1", "2"), ("3", "4")]


def test_folder_names_are_columns_of_text_files(read):
    files = {"t/item_id=007/date=2025-03-01/a.csv": "user,rating\n1,5\n"}
    assert read(files) == [("1", "007", "5", "2025-03-01")]


@pytest.mark.parametrize(("file", "content"), [("a.parquet", {"user": ["u"]}), ("a.json", '{"user": "u"}')])
def test_ids_in_folder_names_are_unchanged(read, file, content):
    found = read({f"t/sku={sku}/{file}": content for sku in ("007", "1.10", "7")})
    assert [item for _, item in found] == ["007", "1.10", "7"]


@pytest.mark.parametrize("table", ["ratings", "items", "pairs", "blocked_items"])
def test_integers_written_as_floats_are_integers(read, table):
    found = read({"t/a.csv": "item,user\n7.0,a\n", "t/b.csv": "item,user\n80,a\n"}, table=table)
    assert [row[0 if table.endswith("items") else 1] for row in found] == ["7", "80"]


def test_codes_with_a_point_stay_as_they_are(read):
    codes = ["1", "1.0", "1.1", "1.10"]
    assert read({"t/a.csv": "\n".join(["user", *codes])}, table="users") == [(code,) for code in codes]


def test_floats_too_large_to_be_ids_are_refused(read):
    with pytest.raises(InputError, match="too large to be exact"):
        read({"t/a.csv": "user\n1.2345678901234568e+17\n"}, table="users")


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("at", ["t", "t/*", "t/data/day=1", "t/data/*/*.parquet", "*/data/day=1/a.parquet"])
def test_the_files_of_a_managed_table_are_never_plain_parquet(read, marker, at):
    with pytest.raises(InputError, match=r"'(delta|hudi|iceberg)'"):
        read({f"t/{marker}": "{}", "t/data/day=1/a.parquet": ROWS}, at=at)


def test_a_folder_called_metadata_makes_no_iceberg_table(read):
    assert len(read({"metadata/notes.txt": "", "t/a.parquet": ROWS})) == 2


def test_quotes_escaped_far_down_a_file_are_read(read):
    plain = "".join(f"{number},x\n" for number in range(1, 1200))
    assert read({"t/a.csv": f'id,title\n{plain}0,"A \\"b\\", c"\n'}, table="items")[0] == ("0", 'A "b", c')


def test_a_backslash_that_ends_a_cell_is_no_escape(read):
    assert read({"t/a.csv": 'id,title\n1,"C:\\"\n2,"a ""b"""\n'}, table="items") == [("1", "C:\\"), ("2", 'a "b"')]


def test_two_ways_of_escaping_are_refused(read):
    with pytest.raises(InputError, match=r"input\.items\.options\.escape"):
        read({"t/a.csv": 'id,title\n1,"a \\"b\\" c"\n', "t/b.csv": 'id,title\n2,"a ""b"" c"\n'}, table="items")


def test_other_tables_prefer_the_id_column_of_the_ratings():
    settings = names.following(loading.resolve({}), {"user": "uid", "item": "sku"}, "items")
    assert names.roles(["product_id", "sku"], "items", settings) == {"item": "sku"}
    assert names.roles(["item_id"], "items", settings) == {"item": "item_id"}


def test_binary_ids_are_read_if_they_are_text(read):
    assert read({"t/a.parquet": {"user": ["é".encode()]}}, table="users") == [("é",)]
    with pytest.raises(InputError, match="not UTF-8"):
        read({"t/a.parquet": {"user": [b"\xff\x01"]}}, table="users")


def test_spaces_separate_a_header_but_not_a_title(read):
    assert read({"t/a.txt": "user item rating ts\n1 2  5\n"}) == [("1", "2", None, "5")]
    assert read({"t/a.txt": "user item export\nuser,item\n1,2\n"}) == [("1", "2")]


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 15, reason="this PyArrow cannot write float16")
@pytest.mark.parametrize("name", ["rating", "stars"])
def test_a_rating_of_a_type_that_spark_lacks_is_named(read, name):
    with pytest.raises(InputError, match=f"'{name}'"):
        read({"t/a.parquet": {"user": [1], "item": [2], name: np.array([3], np.float16)}})


def test_the_advice_for_plain_clicks_works(read):
    files = {"t/a.csv": "user,item,views\n1,2,3\n"}
    with pytest.raises(InputError, match=r"feedback = 'implicit' and columns\.rating = ''"):
        read(files)
    assert read(files, {"feedback": "implicit", "columns.rating": ""}) == [("1", "2")]


def test_only_tables_decoded_from_text_are_marked(spark, write, tmp_path):
    files = {"a.csv": "user\n1\n", "a.json": '{"user": 1}', "a.parquet": {"user": [1], PROBLEM: ["x"]}}
    write(files)
    frames = [sources.read_table(spark, str(tmp_path / name), "users", loading.resolve({})) for name in files]
    assert [PROBLEM in frame.columns for frame in frames] == [True, True, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"input.filter": f"nothing = '{SECRET}'"},
        {"input.filter": f"rating = = '{SECRET}'"},
        {"input.filter": f"array(rating) > '{SECRET}'"},
        {"input.ratings.options.modifiedAfter": SECRET},
    ],
)
def test_errors_quote_no_filter_or_option(read, settings):
    with pytest.raises(InputError, match=r"input\.(filter|ratings\.options)") as refusal:
        read({"t/a.parquet": ROWS}, settings)
    assert SECRET not in str(refusal.value)


def test_check_shows_the_profile_and_every_problem(cli, write, tmp_path):
    ratings = pd.DataFrame({"user": range(40), "item": [1, 2] * 20, "rating": [1, 2, 3, 4, None] * 8})
    write({"r.parquet": ratings, "i.parquet": {"item": [1, 1], "title": ["a", "b"]}, "u.parquet": {"who": [1]}})
    tables = [f"--{name}={tmp_path}/{name[0]}.parquet" for name in ("ratings", "items", "users")]
    printed = cli("check", *tables, status=2)
    for text in ("3 problem(s)", "no user column", "different rows", "cannot be used", "scale 1 to 4", "Executors"):
        assert text in printed
