from typer.testing import CliRunner

import clickodds
from clickodds.cli import make_app


def test_the_demo_goes_from_raw_logs_to_an_auction(tmp_path):
    done = CliRunner().invoke(
        make_app("demo"), ["demo", "--rows", "60000", "--out", str(tmp_path)], catch_exceptions=False
    )
    assert done.exit_code == 0
    assert "simulated" in done.stdout.splitlines()[0]
    assert "cost per click" in done.stdout
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 20_001
    assert clickodds.load(tmp_path / "registry/models/ads/1").spec.crosses


def test_the_demo_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "clicks.parquet").write_text("mine")
    done = CliRunner().invoke(make_app(), ["demo", "--out", str(tmp_path)])
    assert "not empty" in str(done.exception)
    assert (tmp_path / "clicks.parquet").read_text() == "mine"
