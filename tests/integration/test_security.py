"""TLS, mutual TLS and SASL against a real broker."""

import base64
import json
import time

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from tests.support.broker import Broker
from tests.support.daemon import kafka_config
from tests.support.engine import pair
from tests.support.monitoring import serving
from tests.support.programs import free_port

pytestmark = pytest.mark.xdist_group("security")
MODULES = "org.apache.kafka.common.security"
SCRAM = {"mechanism": "scram-sha-512", "username": "me", "password": "hunter2"}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    for name in ("broker", "client"):
        issued = authority.issue_cert("127.0.0.1")
        key = load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / f"{name}.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    sasl = "listener.name.sasl_ssl"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN,OAUTHBEARER",
        f"{sasl}.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        f"{sasl}.plain.sasl.jaas.config": f"{MODULES}.plain.PlainLoginModule"
        ' required user_me="hunter2";',
        f"{sasl}.oauthbearer.sasl.jaas.config": f"{MODULES}.oauthbearer.OAuthBearerLoginModule"
        ' required unsecuredLoginStringClaim_sub="broker";',
    }
    ports = {"SSL": free_port(), "SASL_SSL": free_port()}
    with Broker(folder, None, ports, settings, {"me": "hunter2"}) as broker:
        broker.send(broker.topic(name="events"), [pair(1, 1)] * 3)

        def config(client, sasl=None, **tls):
            files = {key: str(folder / name) for key, name in ({"ca": "ca.pem"} | tls).items()}
            address = f"127.0.0.1:{ports['SASL_SSL' if sasl else 'SSL']}"
            own = {"bootstrap_servers": address, "tls": files, "sasl": sasl}
            return {"kafka": kafka_config(broker, "events", client=client, **own)}

        yield config


def grant(method, path, headers, body):
    """An unsigned token, which is what the broker's built-in validator takes."""
    assert body == b"grant_type=client_credentials"
    parts = {"alg": "none"}, {"sub": "me", "iat": int(time.time()), "exp": int(time.time()) + 600}
    token = "".join(
        base64.urlsafe_b64encode(json.dumps(p).encode()).decode().strip("=") + "." for p in parts
    )
    return 200, json.dumps({"access_token": token, "expires_in": 600}).encode()


@pytest.mark.parametrize("way", ["mutual TLS", "SCRAM", "PLAIN", "OAUTHBEARER"])
def test_events_are_read_over(secured, run, client, way):
    with serving(grant) as url:
        if way == "mutual TLS":
            config = secured(client, cert="client.pem", key="client.pem")
        else:
            config = secured(
                client, SCRAM | ({} if way == "SCRAM" else {"mechanism": way, "token_url": url})
            )
        run(config).counted(3)


def test_a_wrong_password_is_named_and_never_logged(secured, run, client):
    daemon = run(
        secured(client, SCRAM | {"password": "wrong-secret"}) | {"log": {"level": "debug"}}
    )
    daemon.unready_because("refused the user name, password or mechanism")
    assert "wrong-secret" not in daemon.log()


@pytest.mark.parametrize(
    ("tls", "words"),
    [
        ({"ca": "other.pem", "cert": "client.pem"}, "is not trusted"),
        ({}, "refused the client certificate"),
    ],
)
def test_a_wrong_or_missing_certificate_is_named(secured, cli, client, tls, words):
    result = cli("check", config=secured(client, **tls))
    assert result.status == 1 and words in result.err
