import ast

from tests.guarded import run_checked


def test_no_dict_and_no_model_file_crashes_hangs_or_strays(pytestconfig):
    done = run_checked(pytestconfig, "tests.store.fuzzing", 150)
    assert done.returncode == 0, done.stdout[-100:] + done.stderr[-3000:]
    for outcomes in map(ast.literal_eval, done.stderr.splitlines()[-2:]):
        assert len(outcomes) == 2 and min(outcomes.values()) > 20, "one outcome was hardly tried"
