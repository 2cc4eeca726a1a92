"""Bearer tokens for SASL's OAUTHBEARER."""

import time

from recalld.config.kafka import Sasl
from recalld.sources.kafka.client import TIMEOUT, ClientError


def oauth_token(sasl: Sasl) -> tuple[str, float]:
    """A bearer token, and the time at which to fetch another."""
    import httpx  # few need it, and it is slow to load

    try:
        if sasl.token_file:
            return sasl.token_file.read_text().strip(), time.time() + 60
        assert sasl.token_url and sasl.username and sasl.password
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        login = sasl.username, sasl.password.get_secret_value()
        reply = httpx.post(sasl.token_url, data=form, auth=login, timeout=TIMEOUT)
        granted = reply.raise_for_status().json()
        return granted["access_token"], time.time() + float(granted.get("expires_in", 300))
    except (OSError, httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError) as error:
        raise ClientError(f"no OAuth token ({type(error).__name__})") from None
