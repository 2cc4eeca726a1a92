import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from recalld.analysis.scores.metrics import METRICS
from tests.support.engine import Engine, pair, said
from tests.support.programs import ROOT

NASTY = 'a"b\\n\nc,}{ é'


def test_the_text_is_what_prometheus_client_would_write():
    engine = Engine(
        segments={"v": "v"}, join={}, objectives=[{"at_least": 0.5}], fields={"weight": "w"}
    )
    engine.send(
        pair(NASTY, "b", model=NASTY, v=NASTY, w=1e-9), pair(1, 1, score=0.5, w=1e15), said(1, 1)
    )
    ours = engine.metrics().text

    class Parsed:
        def collect(self):
            return text_string_to_metric_families(ours)

    def lines(text):
        split = (line.rpartition(" ") for line in text.splitlines())
        return [(start, end if start[0] == "#" else float(end)) for start, _, end in split]

    assert lines(ours) == lines(generate_latest(Parsed()).decode())
    assert engine.metrics()("segment_samples", model=NASTY, value=NASTY) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("most", "kept"),
    [
        (10**6, {"segment_confusion", "segment_kappa", "segment_recall", "confusion", "kappa"}),
        (4500, {"segment_kappa", "segment_recall", "confusion", "kappa"}),
        (2000, {"segment_recall", "confusion", "kappa"}),
        (600, {"confusion", "kappa"}),
        (1, set()),
    ],
)
def test_past_max_series_detail_is_shed_in_order_and_never_a_models_own_ratios(most, kept):
    engine = Engine(
        segments={"v": "v"}, objectives=[{"at_least": 0.5}], metrics={"max_series": most}
    )
    metrics = engine.send(*(pair(n % 2, n // 2 % 2, v=n // 4) for n in range(100))).metrics()
    detail = {"segment_confusion", "segment_kappa", "segment_recall", "confusion", "kappa"}
    assert detail & metrics.by_name.keys() == kept
    assert {"accuracy", "precision", "recall", "f1", "objective_breached"} <= metrics.by_name.keys()
    assert most == 1 or sum(map(len, metrics.by_name.values())) <= most
    assert (metrics("limit_used", limit="max_series") >= most) == (kept != detail)


def test_a_models_scores_do_not_depend_on_the_models_beside_it():
    def own(*others):
        events = [pair(n % 2, 1, score=n / 7, w=n + 0.1, model="m") for n in range(7)]
        text = Engine(fields={"weight": "w"}).send(*others, *events).metrics().text
        return [line for line in text.splitlines() if '"m"' in line]

    assert own() == own(pair(1, 1, score=0.5, w=1e15, model="a"), pair(0, 1, score=0.5, model="z"))


def test_every_metric_is_in_the_docs():
    text = (ROOT / "docs" / "metrics.md").read_text()
    for metric in METRICS:
        name = metric.name.removesuffix("_lower").removesuffix("_upper")
        prefix, _, rest = name.partition("_")
        assert f"`{name}`" in text or (f"`{prefix}_`" in text and f"`{rest}`" in text), name
