import os
import runpy
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.helpers import ROOT, latest, published

pytestmark = pytest.mark.slow


@pytest.fixture
def database():
    """A server of our own, on a socket in a temporary folder. PostgreSQL refuses to run as root."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(shutil.which("initdb") or debians[-1]).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", f"{folder}/data", *arguments], user=user, cwd=folder, check=True)

        run("initdb", "--username=tester", "--auth=trust", "--no-sync")
        run("pg_ctl", "-o", f"-k {folder} -h ''", "-l", f"{folder}/log", "start")
        yield f"host={folder} user=tester dbname=postgres"
        run("pg_ctl", "-m", "immediate", "stop")


def test_readers_see_all_of_the_old_lists_or_all_of_the_new(output, database, tmp_path):
    import psycopg

    swap_in = runpy.run_path(ROOT / "examples" / "postgres_swap.py")["swap_in"]
    expected = published(output, "recommendations")
    with psycopg.connect(database, autocommit=True) as reader:

        def count():
            return reader.execute("SELECT count(*) FROM recommendations").fetchone()[0]

        swap_in(output, database)
        of_one = reader.execute("SELECT item_id FROM recommendations WHERE user_id = '7' ORDER BY rank").fetchall()
        assert [int(item) for (item,) in of_one] == list(expected.item_id[expected.user_id == 7])

        reader.execute("DELETE FROM recommendations WHERE rank > 1")  # stands for last night's lists
        shutil.copytree(output, cut_short := tmp_path / "out")
        shutil.rmtree(folder := latest(cut_short) / "recommendations")
        folder.mkdir()
        expected[:100].to_parquet(folder / "part-0.parquet")
        with pytest.raises(RuntimeError, match="The old lists stay"):
            swap_in(cut_short, database)
        counts = {count()}
        with ThreadPoolExecutor(1) as pool:
            swapping = pool.submit(swap_in, output, database)
            while not swapping.done():
                counts.add(count())
        assert counts | {count()} == {expected.user_id.nunique(), swapping.result()} == {150, 1500}
