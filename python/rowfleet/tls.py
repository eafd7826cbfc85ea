import os
from dataclasses import dataclass

from rowfleet._program import StrPath


@dataclass(frozen=True)
class Tls:
    """The PEM files that encrypt a fleet's links. What is left out comes from ROWFLEET_TLS_CA,
    ROWFLEET_TLS_CERT, ROWFLEET_TLS_KEY and ROWFLEET_TLS_NAME; see docs/security.md."""

    ca: StrPath | None = None
    cert: StrPath | None = None
    key: StrPath | None = None
    name: str | None = None


def as_options(tls: Tls | None, prefix: str = "tls") -> dict[str, str | None]:
    """Under the names of the flags. The paths are absolute, as another process may get them."""
    tls = tls or Tls()
    files = {"ca": tls.ca, "cert": tls.cert, "key": tls.key}
    paths = {key: os.path.abspath(path) if path else None for key, path in files.items()}
    return {f"{prefix}_{key}": value for key, value in {**paths, "name": tls.name}.items()}
