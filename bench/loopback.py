"""A network with nothing but loopback, which is the only place where tests and benchmarks start Ray."""

import socket
import subprocess

# Whatever is started in the namespace ends with it.
LOOPBACK_ONLY = (
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"),
)


def why_not() -> str | None:
    """Why this machine cannot make such a network, if it cannot."""
    try:
        tried = subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True, text=True)
    except OSError as error:
        return f"Ray needs a network namespace here: {error}"
    return f"Ray needs a network namespace here: {tried.stderr.strip()}" if tried.returncode else None


def require_loopback_only() -> None:
    if (names := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        raise RuntimeError(f"Ray is not to be started where there are the interfaces {names}.")
