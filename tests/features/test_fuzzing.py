import signal
import subprocess
import sys

import pytest

from tests.guarded import run_checked

CASES = 60


def test_damaged_logs_never_crash_hang_or_reach_outside_a_buffer(pytestconfig, tmp_path):
    done = run_checked(pytestconfig, "tests.features.fuzzing", tmp_path, CASES, 0)
    assert done.returncode == 0, f"{done.stderr[-4000:]}\nThe logs are in {tmp_path}"
    read = dict(map(str.split, done.stdout.splitlines()))
    assert list(read) == ["vw", "libsvm", "libffm", "csv", "jsonl", "arrow"]
    assert all(int(count) >= CASES for count in read.values())  # few are refused before they are parsed


@pytest.mark.parametrize(("at_end", "place"), [(True, 10), (False, -1)])
def test_the_guard_stops_a_read_one_byte_outside(pytestconfig, at_end, place):
    script = (
        f"import ctypes, tests.guarded; guard = tests.guarded.Guard(); guard.at_end = {at_end}; "
        f"array = guard.copy(bytes(10)); print(ctypes.string_at(array.ctypes.data + {place}, 1))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=pytestconfig.rootpath, capture_output=True)
    assert done.returncode in (-signal.SIGSEGV, -signal.SIGBUS)
