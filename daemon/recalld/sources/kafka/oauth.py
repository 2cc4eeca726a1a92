"""Bearer tokens for SASL's OAUTHBEARER."""

import time

from recalld.config.kafka import Sasl
from recalld.errors import require_extra
from recalld.sources.kafka.client import TIMEOUT, ClientError


def require_signer(sasl: Sasl | None) -> None:
    if sasl and sasl.mechanism == "AWS_MSK_IAM":
        require_extra("msk", "aws_msk_iam_sasl_signer", "Signing in to Amazon MSK")


def oauth_token(sasl: Sasl) -> tuple[str, float]:
    """A bearer token, and the time at which to fetch another."""
    if sasl.mechanism == "AWS_MSK_IAM":
        return _msk_token(sasl)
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
