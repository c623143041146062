"""Carries the host's pip settings over to uv, which does not read them. A host's mirror is usually named there."""

import configparser
import os
from collections.abc import Sequence

# pip's option, the variable that uv reads for it, and any other by which the operator may have told uv already.
_SOURCES = [
    ("index-url", "UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    ("extra-index-url", "UV_EXTRA_INDEX_URL", "UV_INDEX"),
    ("trusted-host", "UV_INSECURE_HOST"),
    ("proxy", "ALL_PROXY", "all_proxy"),
    ("client-cert", "SSL_CLIENT_CERT"),
]
_SYSTEM_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def adopt_pip_settings(files: Sequence[str], *, with_indexes: bool) -> None:
    """Later files win over earlier ones, and variables over files. Raises ValueError if one cannot be read."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.optionxform = lambda name: name.lower().replace("_", "-")  # type: ignore[assignment,method-assign]
    for path in files:
        try:
            settings.read(path, encoding="utf-8-sig")
        except (
            configparser.Error,
            UnicodeDecodeError,
        ):  # Its message would quote a line, perhaps a password.
            raise ValueError(f"the worker's {path} is not a valid pip configuration file") from None

    def value_of(option: str) -> str:
        return (
            os.environ.get("PIP_" + option.upper().replace("-", "_"))
            or settings.get("install", option, fallback="")
            or settings.get("global", option, fallback="")
        )

    for option, *variables in _SOURCES:
        wanted = with_indexes or not option.endswith("index-url")
        if wanted and value_of(option) and not any(name in os.environ for name in variables):
            os.environ[variables[0]] = " ".join(value_of(option).split())
    if os.path.isfile(value_of("cert")):
        os.environ.setdefault("SSL_CERT_FILE", value_of("cert"))
    # uv would trust only the authorities built into it, and so not a company's own.
    if os.path.isfile(_SYSTEM_CERTIFICATES) and "UV_NATIVE_TLS" not in os.environ:
        os.environ.setdefault("UV_SYSTEM_CERTS", "1")
