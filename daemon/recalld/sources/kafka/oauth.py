"""Bearer tokens, for SASL's OAUTHBEARER and for the Schema Registry."""

import threading
import time
from typing import NamedTuple
from urllib.parse import quote_plus

from recalld.config.kafka import Login, Sasl, Tls
from recalld.errors import require_extra
from recalld.sources.kafka.client import TIMEOUT, ClientError

_USED_FOR = 0.75
"""Of a token's life. librdkafka asks for the next at 0.8."""


class _AccessToken(NamedTuple):
    login: Login
    text: str
    expires: float
    stale: float


_tokens: list[_AccessToken] = []
_lock = threading.Lock()


def require_signer(sasl: Sasl | None) -> None:
    if sasl and sasl.mechanism == "AWS_MSK_IAM":
        require_extra("msk", "aws_msk_iam_sasl_signer", "Signing in to Amazon MSK")


def oauth_token(login: Login, tls: Tls | None) -> tuple[str, float]:
    """A bearer token, which all connections share, and when it expires. Raises ClientError."""
    if login.token_file:
        try:
            return login.token_file.read_text().strip(), time.time() + 60
        except (OSError, ValueError) as error:
            raise ClientError(f"no OAuth token ({type(error).__name__})") from None
    with _lock:
        now = time.time()
        _tokens[:] = [each for each in _tokens if each.stale > now]
        if not (token := next((each for each in _tokens if each.login == login), None)):
            if isinstance(login, Sasl) and login.mechanism == "AWS_MSK_IAM":
                text, expires = _msk_token(login)
            else:
                text, expires = _granted(login, tls)
            _tokens.append(
                token := _AccessToken(login, text, expires, now + _USED_FOR * (expires - now))
            )
        return token.text, token.expires


def forget_token(login: Login) -> None:
    """Drops a token that was refused, so that the next request gets a new one."""
    with _lock:
        _tokens[:] = [each for each in _tokens if each.login != login]


def _granted(login: Login, tls: Tls | None) -> tuple[str, float]:
    import httpx  # few need it, and it is slow to load

    assert login.token_url and login.username and login.password
    form = {"grant_type": "client_credentials"} | ({"scope": login.scope} if login.scope else {})
    given = login.username, login.password.get_secret_value()
    encoded = quote_plus(given[0]), quote_plus(given[1])  # RFC 6749, section 2.3.1
    try:
        trusted = httpx.create_ssl_context()
        if tls and tls.ca:
            trusted.load_verify_locations(tls.ca)  # the provider may have either kind of issuer
        with httpx.Client(verify=trusted, timeout=TIMEOUT) as http:
            reply = http.post(login.token_url, data=form, auth=encoded)
            if reply.status_code in (400, 401) and encoded != given:  # some do not decode it
                reply = http.post(login.token_url, data=form, auth=given)
        granted = reply.raise_for_status().json()
        return granted["access_token"], time.time() + float(granted.get("expires_in", 300))
    except (
        OSError,
        httpx.HTTPError,
        httpx.InvalidURL,
        ValueError,
        LookupError,
        TypeError,
    ) as error:
        raise ClientError(f"no OAuth token ({type(error).__name__})") from None


def _msk_token(sasl: Sasl) -> tuple[str, float]:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer

    try:
        token, expires = (
            signer.generate_auth_token_from_role_arn(sasl.region, sasl.role_arn)
            if sasl.role_arn
            else signer.generate_auth_token(sasl.region)
        )
    except Exception as error:  # with no credentials it raises an AttributeError
        raise ClientError(f"no OAuth token ({type(error).__name__})") from None
    return token, expires / 1000
