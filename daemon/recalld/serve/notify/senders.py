"""Sends one message. A receiver's URL is a secret, so no error or log line may quote it."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from recalld.config.serving import Receiver
from recalld.config.values import HOUR, SECOND, in_words, wall_clock
from recalld.errors import ConfigError, Failure, require_extra
from recalld.names import counted
from recalld.serve.notify.alerts import Words
from recalld.serve.notify.outbox import Notice

_SECONDS = 15
_IN_FULL = 3
_IN_SHORT = 15
_SEVERITIES = ("critical", "warning")
_AS_TEXT = str.maketrans(
    {"<": "\u2039", ">": "\u203a", "@": "@\u200b", "]": "]\u200b", "\n": " ", "\r": " "}
)
"""Chats read `<!channel>`, `@here` and `[a](b)` as pings and links."""


class Undelivered(Exception):
    """A message did not arrive, and is to be sent again."""

    def __init__(self, why: str, pause: int = 0) -> None:
        super().__init__(why)
        self.pause = pause


class Summary(NamedTuple):
    title: str
    lines: list[str]
    models: list[dict[str, Any]]
    html: str | None = None


class Channel(Protocol):
    """A way to reach one receiver.

    Each method blocks, and may raise Undelivered. `page` is the status page's address.
    """

    kind: str
    most_at_once: int
    takes_reports: bool

    def alerts(self, notices: Sequence[Notice], dropped: int, page: str) -> None: ...

    def summary(self, summary: Summary, page: str) -> None: ...


def senders_for(receivers: Sequence[Receiver]) -> list[Channel]:
    """Raises ConfigError."""
    return [
        Webhook(each.webhook.get_secret_value().strip(), f"notify[{at}]")
        if each.webhook
        else Service(each.url.get_secret_value().strip() if each.url else "", f"notify[{at}]")
        for at, each in enumerate(receivers)
    ]


def send_test(at: int, sender: Channel, page: str) -> str:
    """Raises Failure."""
    words = Words("This is a test from recalld.", "Its messages reach you. Nothing is wrong.")
    labels = {"alertname": "RecalldTest", "severity": "info"}
    name = f"notify[{at}] ({sender.kind})"
    try:
        sender.alerts([Notice(labels, words, wall_clock())], 0, page.rstrip("/"))
    except Undelivered as error:
        raise Failure(f"The test message to {name} failed: {error}.") from None
    return f"Sent a test message to {name}."


class Webhook:
    """It posts what Alertmanager's webhook does."""

    kind = "webhook"
    most_at_once = 100
    takes_reports = False

    def __init__(self, url: str, name: str) -> None:
        self._url = url
        self._name = name

    def alerts(self, notices: Sequence[Notice], dropped: int, page: str) -> None:
        alerts = [self._alert(each, page) for each in notices]
        self._post(
            {
                "version": "4",
                "groupKey": "{}:{}",
                "truncatedAlerts": dropped,
                "status": "resolved" if all(each.ends for each in notices) else "firing",
                "receiver": self._name,
                "groupLabels": {},
                "commonLabels": _common([each["labels"] for each in alerts]),
                "commonAnnotations": _common([each["annotations"] for each in alerts]),
                "externalURL": page,
                "alerts": alerts,
            }
        )

    def summary(self, summary: Summary, page: str) -> None:
        self._post({"summary": summary.title, "externalURL": page, "models": summary.models})

    @staticmethod
    def _alert(notice: Notice, page: str) -> dict[str, Any]:
        link = _link(notice, page)
        return {
            "status": "resolved" if notice.ends else "firing",
            "labels": notice.labels,
            "annotations": {
                "summary": notice.words.summary,
                "description": f"{notice.words.description} {link}",
                "runbook": f"docs/alerts.md#{notice.labels['alertname'].lower()}",
            },
            "startsAt": _rfc3339(notice.starts),
            "endsAt": _rfc3339(notice.ends) if notice.ends else "0001-01-01T00:00:00Z",
            "generatorURL": link,
            "fingerprint": notice.fingerprint,
        }

    def _post(self, body: object) -> None:
        import httpx  # few need it, and it is slow to load

        try:
            # The reply's body is not read, so a receiver cannot hold a send open with it.
            with httpx.stream("POST", self._url, json=body, timeout=_SECONDS) as reply:
                pause = reply.headers.get("retry-after", "")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Undelivered(type(error).__name__) from None
        if not reply.is_success:
            asked = min(HOUR, int(pause[:9]) * SECOND) if pause.isdecimal() else 0
            raise Undelivered(f"status {reply.status_code}", asked)


class Service:
    """Slack, Teams, mail and all else that Apprise knows."""

    most_at_once = 5000

    def __init__(self, url: str, name: str) -> None:
        require_extra("notify", "apprise", f"`url` in {name}")
        import apprise

        logging.getLogger("apprise").disabled = True
        if not (plugin := apprise.Apprise.instantiate(url)):
            raise ConfigError(
                f"{name}.url: Apprise cannot read it. Its forms are like slack://A/B/C or "
                "mailtos://user:password@host. For plain JSON, use `webhook`."
            )
        plugin.overflow_mode = apprise.OverflowMode.TRUNCATE  # or a long one would fail for ever
        self._plugin = plugin
        self.kind = str(plugin.service_name)
        self.takes_reports = "mail" in self.kind.lower() and bool(plugin.attachment_support)

    def alerts(self, notices: Sequence[Notice], dropped: int, page: str) -> None:
        ordered = sorted(notices, key=_worst_first)
        first = ordered[0]
        rest = ordered[_IN_FULL:]
        parts = [_in_full(each, page, titled=len(ordered) > 1) for each in ordered[:_IN_FULL]]
        lines = [_title(each) for each in rest[:_IN_SHORT]]
        others = Counter((each.labels["alertname"], bool(each.ends)) for each in rest[_IN_SHORT:])
        lines += [
            f"And {times:,} more of {name}{', ended' * ended}."
            for (name, ended), times in others.items()
        ]
        lines += [f"{counted(dropped, 'older alert')} did not fit in the queue."] * bool(dropped)
        title = _title(first) + (f" (and {len(ordered) - 1:,} more)" if ordered[1:] else "")
        kind = "failure" if first.labels["severity"] == "critical" else "warning"
        body = "\n\n".join([*parts, "\n".join(lines)]).strip()
        self._send(title, body, "success" if first.ends else kind)

    def summary(self, summary: Summary, page: str) -> None:
        body = "\n".join([*(line.translate(_AS_TEXT) for line in summary.lines), "", page])
        self._send(summary.title, body, "info", summary.html)

    def _send(self, title: str, body: str, kind: str, html: str | None = None) -> None:
        import apprise
        from apprise.attachment.memory import AttachMemory

        report = html and AttachMemory(html, "recalld-report.html", "text/html")  # type: ignore[no-untyped-call]
        text = apprise.NotifyFormat.TEXT
        if not apprise.Apprise(self._plugin).notify(body, title, kind, text, attach=report):
            raise Undelivered("it refused the message, or could not be reached")


def _worst_first(notice: Notice) -> tuple[bool, int]:
    severity = notice.labels["severity"]
    return bool(notice.ends), _SEVERITIES.index(severity) if severity in _SEVERITIES else 2


def _title(notice: Notice) -> str:
    return f"{'Ended: ' if notice.ends else ''}{notice.words.summary}".translate(_AS_TEXT)


def _in_full(notice: Notice, page: str, titled: bool) -> str:
    text = notice.words.description
    if notice.ends:
        text = f"It is over, {in_words(notice.ends - notice.starts)} after it was found."
    lines = [_title(notice)] * titled + [text.translate(_AS_TEXT), _link(notice, page)]
    return "\n".join(lines)


def _link(notice: Notice, page: str) -> str:
    return f"{page}/#{notice.words.place}" if notice.words.place else f"{page}/"


def _common(each: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {k: text for k, text in each[0].items() if all(other.get(k) == text for other in each)}


def _rfc3339(time: int) -> str:
    moment = datetime.fromtimestamp(time / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
