import json

import pytest

from recsys_spark import InputError, Recommender
from recsys_spark.config import loading, stored
from recsys_spark.redaction import for_display
from tests.helpers import latest, manifest, movies, published, sets
from tests.publish.conftest import QUICK

RATINGS, ITEMS = movies()
PRIVATE = {
    "input.ratings.options.passphrase": "hunter2",
    "input.items.options.fs.azure.sas.box": "sv=1&sig=hunter2",
    "input.others.options.url": "jdbc:oracle:thin:me/hunter2@db",
    "input.filter": "string(user_id) <> 'hunter2'",
}


@pytest.mark.parametrize("command", ["run", "tune"])
def test_private_values_reach_no_file_or_log(cli, tmp_path, output, command):
    RATINGS.to_parquet(tmp_path / "ratings.parquet")
    settings = QUICK | PRIVATE | {"output.report": True, "tune.grid.model.rank": [2]}
    printed = cli(command, "--ratings", tmp_path / "ratings.parquet", "--output", output, *sets(settings))
    assert "hunter2" not in printed
    assert not [path for path in output.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert manifest(output)["settings"]["input"]["ratings"]["options"]["names"] == ["passphrase"]
    if command == "tune":
        assert "give it again: 'input.filter'" in (latest(output) / "best.toml").read_text()


@pytest.mark.parametrize(
    "settings",
    [
        {"input.filter": "nothing('hunter2') > 3"},
        {"input.filter": "nothing = 'hunter2'"},
        {"input.filter": "rating = 1 'hunter2'"},
        {"input.ratings.options.key": ["hunter2"]},
        {"input.ratings.options.datetimeRebaseMode": "hunter2", "input.ratings.options.mergeSchema": "hunter2"},
    ],
)
def test_private_values_reach_no_error(cli, tmp_path, output, settings):
    RATINGS.to_parquet(tmp_path / "ratings.parquet")
    printed = cli("run", "--ratings", tmp_path / "ratings.parquet", "--output", output, *sets(settings), status=2)
    assert "hunter2" not in printed.lower()


def test_the_api_hides_a_filters_values_too(spark):
    with pytest.raises(InputError, match=r"input\.filter") as refusal:
        Recommender({"input.filter": "rating = 1 'hunter2'"}).fit(spark.createDataFrame(RATINGS))
    assert "hunter2" not in str(refusal.value)


def test_settings_that_only_look_like_secrets_are_stored_as_they_are(cli, nightly, output, tmp_path):
    ITEMS.assign(is_secret=ITEMS.item_id < 20, token_count=1).to_parquet(tmp_path / "items.parquet")
    rules = {"rules.item_filter": "is_secret=false", "content.columns.token_count": "number"}
    nightly("monday", rules | {"paths.items": str(tmp_path / "items.parquet")})
    cli("recommend", "--model", output, "--output", tmp_path / "lists")
    assert published(tmp_path / "lists", "recommendations").item_id.min() >= 20


def test_a_password_in_a_rules_uri_is_asked_for_again():
    settings = loading.resolve({"rules.exclusions": "s3a://me:hunter2@bucket/never", "paths.items": "a://b:hunter2@c"})
    assert "hunter2" not in json.dumps([stored.for_model(settings), stored.for_manifest(settings)])
    with pytest.raises(InputError, match="Give the setting again"):
        stored.require_credentials(stored.for_model(settings)["rules"]["exclusions"], "exclusions")


@pytest.mark.parametrize(
    "text",
    [
        "s3a://AKIA:hunter2@bucket/ratings",
        "s3a://AKIA:a/hunter2+b@bucket/ratings",
        "abfss://box@account.example/r?sv=1&sig=hunter2",
        "jdbc:sqlserver://db;user=me;password=hunter2;x=1",
        "jdbc:oracle:thin:me/hunter2@db",
        "sc://host/;token=hunter2",
    ],
)
def test_credentials_in_uris_are_not_shown(text):
    assert "hunter2" not in for_display(text)
    assert for_display("abfss://box@account.example/ratings") == "abfss://box@account.example/ratings"


def test_escape_codes_in_ids_are_shown_as_text(nightly):
    printed = nightly("monday", ratings=RATINGS.assign(user_id="\x1b[2J\r", rating=float("nan")), status=2)
    assert "\x1b" not in printed and "\\x1b[2J\\r" in printed


@pytest.mark.parametrize("stray", [["hunter2"], ["--set", "input.filter=user_id", "<>", "'hunter2'"]])
def test_stray_arguments_are_refused_without_being_printed(cli, tmp_path, output, stray):
    printed = cli("run", "--ratings", tmp_path / "ratings.parquet", "--output", output, *stray, status=2)
    assert "follow no flag" in printed and "hunter2" not in printed
    assert not output.exists()
