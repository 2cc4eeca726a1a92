"""Turns TLS settings into a client's context."""

import ssl

from recalld.config.kafka import Tls
from recalld.errors import ConfigError


def client_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.cert:
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert, tls.key, password)
    except OSError as error:
        raise ConfigError(
            f"tls: cannot load `ca`, `cert` and `key` ({error}). They must be PEM files, and "
            "`key` and `key_password` must belong to `cert`."
        ) from None
    return context
