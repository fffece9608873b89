import pytest
from hypothesis import settings

from recsys_spark import InputError
from recsys_spark.cli import main
from recsys_spark.io.session import command_session

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two processes. The tests that need Spark all go to one, and share its session."""
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture(scope="session")
def spark():
    try:
        with command_session() as session:
            session.conf.set("spark.sql.adaptive.enabled", "true")  # as in users' own sessions
            yield session
    except InputError as error:
        pytest.exit(str(error), returncode=2)


@pytest.fixture
def cli(spark, capsys):
    """Run a command on the shared session. Returns what it printed."""

    def run(*arguments, status=0):
        try:
            main(list(map(str, arguments)))
            found = 0
        except SystemExit as stop:
            found = stop.code or "success must return"
        out, err = capsys.readouterr()
        assert found == status, err
        assert status == 1 or "Traceback" not in err
        return out + err

    return run
