from datetime import UTC, datetime

import pytest

from clickodds.features.times import read_time


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cell", "time_format", "moment"),
    [
        ("Feb 29 10:30:00", "%b %d %H:%M:%S", (1904, 2, 29, 10, 30)),
        ("29.02.24", "%d.%m.%y", (2024, 2, 29)),
        ("2024-01-01 10:30:00:250", "iso", (2024, 1, 1, 10, 30, 0, 250_000)),
        ("2024-01-01T10:30:00+01:00", "iso", (2024, 1, 1, 9, 30)),
    ],
)
def test_times_as_logs_write_them(cell, time_format, moment):
    assert read_time(cell, time_format) == datetime(*moment, tzinfo=UTC).timestamp()
