"""The settings for encrypted connections. See docs/security.md."""

import os
from dataclasses import dataclass

from rowfleet._program import StrPath


@dataclass(frozen=True)
class Tls:
    """The PEM files with which to encrypt connections to a fleet and within it.

    What is left out comes from ROWFLEET_TLS_CA, ROWFLEET_TLS_CERT, ROWFLEET_TLS_KEY and
    ROWFLEET_TLS_NAME.

    Attributes:
        ca: The certificate of the authority that signed the fleet's certificates. Giving it turns
            encryption on.
        cert: This process's own certificate. Servers need one, and with mutual TLS so do clients.
        key: The private key of `cert`.
        name: The name to expect in servers' certificates, if it is not their host's.
    """

    ca: StrPath | None = None
    cert: StrPath | None = None
    key: StrPath | None = None
    name: str | None = None


def as_options(tls: Tls | None, prefix: str = "tls") -> dict[str, str | None]:
    """Returns the settings under the names of their flags, such as "tls_ca".

    The paths are made absolute, as they may be passed to a process in another directory.
    """
    tls = tls or Tls()
    files = {"ca": tls.ca, "cert": tls.cert, "key": tls.key}
    paths = {key: os.path.abspath(path) if path else None for key, path in files.items()}
    return {f"{prefix}_{key}": value for key, value in {**paths, "name": tls.name}.items()}
