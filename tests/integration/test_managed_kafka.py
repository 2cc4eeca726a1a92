"""What managed services ask for, seen on the wire to a real broker. None of them is reached."""

import base64
import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from recalld.config.kafka import Kafka
from tests.support.broker import Broker
from tests.support.daemon import kafka_config
from tests.support.engine import pair
from tests.support.programs import free_port, until

pytestmark = pytest.mark.xdist_group("managed")
LOGIN = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
    ' unsecuredLoginStringClaim_sub="broker";'
)


@pytest.fixture(scope="module")
def oauth_port(tmp_path_factory):
    settings = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": LOGIN,
    }
    with Broker(
        tmp_path_factory.mktemp("oauth"), None, {"SASL_PLAINTEXT": (port := free_port())}, settings
    ):
        yield port


@contextmanager
def listening_in(port):
    """Yields an address that leads to the broker, and what clients have sent to it."""
    sent = bytearray()

    def copy(source, target, heard):
        with suppress(OSError):
            while piece := source.recv(65536):
                heard += piece
                target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as broker:
                threading.Thread(
                    target=copy, args=(broker, self.request, bytearray()), daemon=True
                ).start()
                copy(self.request, broker, sent)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", sent
        server.shutdown()


def sign_in(run, port, client, sasl):
    """The first OAUTHBEARER message that the daemon sends."""
    with listening_in(port) as (address, sent):
        daemon = run(
            {"kafka": {"bootstrap_servers": address, "topics": "t", "client": client, "sasl": sasl}}
        )
        [message] = until(
            lambda: re.findall(rb"\x01auth=Bearer (.*?)\x01\x01", bytes(sent))[:1], 30, daemon.log
        )
        daemon.kill()
    return message.decode(), daemon.log()


def test_confluent_clouds_extensions_are_sent(run, oauth_port, client, tmp_path):
    (tmp_path / "token").write_text("abc")
    extensions = {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}
    sasl = {"mechanism": "OAUTHBEARER", "token_file": "token", "extensions": extensions}
    message, _ = sign_in(run, oauth_port, client, sasl)
    assert set(message.split("\1")) == {"abc", "logicalCluster=lkc-1", "identityPoolId=pool-2"}


def test_amazon_msk_gets_a_signed_url_as_its_token(run, oauth_port, client, monkeypatch):
    # With these, the AWS library looks nowhere else.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    message, log = sign_in(
        run, oauth_port, client, {"mechanism": "aws_msk_iam", "region": "eu-west-1"}
    )
    url = base64.urlsafe_b64decode(message + "==").decode()
    assert url.startswith("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect")
    assert "X-Amz-Credential=MADEUP" in url and "hunter2" not in log + url


def test_dead_letters_fit_a_broker_that_caps_a_request_as_event_hubs_does(run, client, tmp_path):
    cap = 1_046_528
    with Broker(tmp_path, settings={"socket.request.max.bytes": cap}) as broker:
        topic, letters = broker.topic(), broker.topic(4)
        for n in range(12):
            broker.send(topic, [b"%d" % n + b"x" * 400_000])
        broker.send(topic, [pair(1, 1)])
        more = {"dead_letter_topic": letters, "options": {"max_request_size": 1_000_000}}
        run({"kafka": kafka_config(broker, topic, client=client, **more)}).counted(1)
        assert sum(broker.ends(letters).values()) == 12
    assert Kafka(bootstrap_servers="mine.servicebus.windows.net:9093").request_bytes < cap
