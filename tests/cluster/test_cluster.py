"""Ray is started only where there is nothing but loopback, so the tests that need it run in a process apart."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bench.loopback import LOOPBACK_ONLY, why_not
from tests.training.runs import SPEC, log_text


def test_everything_on_a_real_cluster():
    if reason := why_not():
        pytest.skip(reason)
    inside = Path(__file__).with_name("on_two_nodes.py")
    settings = {
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_worker_niceness": "0",
    }  # or other tests starve it
    with tempfile.TemporaryDirectory() as folder:  # short, as the paths of Ray's sockets must be
        done = subprocess.run(
            [*LOOPBACK_ONLY, sys.executable, "-m", "pytest", inside, f"--basetemp={folder}/tests"],
            env=os.environ | settings | {"RAY_TMPDIR": folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1500,
        )
    assert done.returncode == 0, done.stdout


def test_nothing_imports_ray_unless_asked(tmp_path):
    (log := tmp_path / "log.csv").write_text(log_text(500))
    work = f"m = clickodds.Model({SPEC!r}); m.learn({str(log)!r}); m.predict({str(log)!r})"
    code = f"import sys, clickodds, clickodds.cli; {work}; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
