"""How to follow."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from clickodds.durations import parse_duration
from clickodds.errors import InputError
from clickodds.files import exists
from clickodds.joining import JoinSettings
from clickodds.registry import Registry
from clickodds.training.following.releasing import Publishing


@dataclass(frozen=True, kw_only=True)
class FollowOptions:
    """Each is the option of `clickodds train` that has its name. A number is seconds."""

    clicks: Any = None
    join: Mapping[str, Any] = field(default_factory=dict)  # the keywords of `JoinSettings.of`
    publish: Publishing | None = None
    guards: bool = True
    settle: str | float | None = None
    until_idle: str | float | None = None
    stop: threading.Event = field(default_factory=threading.Event)  # set it to save and return

    def __post_init__(self) -> None:
        self.seconds("settle")
        self.seconds("until_idle")

    def seconds(self, name: Literal["settle", "until_idle"]) -> float | None:
        given = getattr(self, name)
        return None if given is None else parse_duration(given, f"--{name.replace('_', '-')}")

    def join_settings(self, label: str | None, saved: JoinSettings | None) -> JoinSettings:
        if saved and not self.join:
            return saved
        if missing := [f"--{name}" for name in ("on", "time", "window") if name not in self.join]:
            raise InputError(
                f"--clicks needs {', '.join(missing)}, as in --on id --time shown_at --window 1h."
            )
        return JoinSettings.of(**self.join, label=label)

    def located(self, model: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
        """A version such as ctr@3 is looked for in the registry that is published to."""
        version = re.fullmatch(r"(.+)@(\d+)", os.fspath(model or ""))
        if self.publish and version and not exists(version[0]):
            return Registry(self.publish.registry).folder(version[1], int(version[2]))
        return model


def names_of(data: Any) -> list[str]:
    names = list(data) if isinstance(data, list | tuple) else [data]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError("Only folders, globs, URIs and standard input can be followed.")
    return [os.fspath(name) for name in names]
