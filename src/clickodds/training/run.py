"""`clickodds train`, for Python."""

import os
from typing import Any

from clickodds.training.session import Run, Session, open_session


def train(data: Any, out: str | os.PathLike[str] | None = None, **options: Any) -> Run:
    """Learn a log and leave a run's folder. However this is stopped, the folder can be resumed.

    The options are those of `RunOptions` and of `Reading`.
    """
    with open_session(Session, out, **options) as session:
        return session.run(lambda: session.feed(session.sources(data)))
