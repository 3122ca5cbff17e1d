import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_logs():
    """The folder of public click logs, which are not ours to ship."""
    if not (folder := os.environ.get("CLICKODDS_DATA")):
        pytest.skip("set CLICKODDS_DATA to the folder of real logs")
    return Path(folder)
