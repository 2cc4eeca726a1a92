"""When the daemon finds that an alert's condition holds."""

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.delta import Delta
from recalld.ingest.ledger import Ledger, Stat
from recalld.state.store.store import Commit
from tests.support.engine import Engine, pair, said, told

LOAD = [pair(1, 1)] * 200


def silence(engine, kind="events"):
    return engine.metrics()(f"alert_{kind}_stopped")


def test_a_busy_models_silence_is_unusual_and_a_rare_ones_is_not():
    engine = Engine().send(pair(1, 1, model="rare"))
    for _ in range(6):
        engine.wait(10 * MINUTE).send(*[pair(1, 1, model="busy")] * 100, pair(1, 1, model="rare"))
    assert not engine.wait(29 * MINUTE).metrics().matching("alert_events_stopped")
    [stopped] = engine.wait(11 * MINUTE).metrics().matching("alert_events_stopped")
    assert (stopped.labels, stopped.value) == ({"model": "busy"}, 2400)


@pytest.mark.parametrize("period", [DAY, 7 * DAY])
@pytest.mark.parametrize("between", [Engine.save, Engine.restart])
def test_a_nightly_or_weekly_load_is_no_silence_and_a_missed_one_is(period, between):
    engine = Engine().send(*LOAD).wait(period).send(*LOAD)
    for late in (0, period // 6):
        assert silence(between(engine).restart().wait(period + late)) is None
        engine.send(*LOAD)
    assert silence(engine.wait(2 * period)) == 2 * period / 1000
    assert silence(engine.send(*LOAD)) is None


def test_a_long_silence_is_forgotten_after_fifteen_days():
    engine = Engine().send(*LOAD).wait(5 * DAY)
    for _ in range(17):
        engine.send(*LOAD).wait(DAY)
    assert silence(engine.wait(DAY)) == 2 * DAY / 1000


def test_answers_that_cease_are_told_and_those_that_come_nightly_are_not():
    engine = Engine(join={})

    def hours(number, answered_every):
        for hour in range(number):
            name = f"{engine.now}"
            engine.send(said(name, 1), *[told(name, 1)] * (hour % answered_every == 0)).wait(HOUR)
            yield silence(engine, "answers")

    assert not any(hours(50, answered_every=24))
    found = list(hours(40, answered_every=999))
    assert not any(found[:36]) and found[-1] == 40 * 3600


def test_answers_that_never_match_are_told_and_those_that_are_not_due_yet_are_not():
    engines = Engine(join={}), Engine(join={})
    for engine, answers in zip(engines, (100, 0), strict=True):
        engine.send(said("a", 1), *(told(n, 1) for n in range(answers))).wait(7 * HOUR)
    assert [silence(each, "answers") for each in engines] == [7 * 3600, None]


def test_refusals_are_a_share_of_the_last_quarter_hour():
    engine = Engine().send(*LOAD, b"bad").wait(MINUTE)
    assert engine.metrics()("alert_refusals_high") is None
    engine.wait(20 * MINUTE).send(*LOAD[:90], *[b"bad"] * 10)
    assert engine.metrics()("alert_refusals_high") == 0.1
    assert engine.wait(16 * MINUTE).metrics()("alert_refusals_high") is None


def test_a_loss_is_told_for_six_hours_but_not_an_old_one_or_a_rotation():
    def lose(amount):
        (ledger := Ledger()).add(Stat.LOST, about="t", amount=amount)
        ledger.add(Stat.RESTARTED, about="/var/log/x")
        engine.loop.journal.commit(Delta(ledger=ledger), Commit(), engine.now)

    engine = Engine()
    lose(5)
    engine.restart()
    lose(42)
    [lost] = engine.wait(5 * HOUR).metrics().matching("alert_records_lost")
    assert (lost.labels, lost.value) == ({"topic": "t"}, 42)
    assert not engine.wait(2 * HOUR).metrics().matching("alert_records_lost")


def test_lag_that_grows_is_told_and_a_backlog_that_shrinks_is_not():
    engine = Engine()
    for minute in range(30):
        engine.health.lag = {("up", 0): 1000 * minute, ("down", 0): 900_000 - 1000 * minute}
        engine.wait(MINUTE)
    [growing] = engine.metrics().matching("alert_lag_growing")
    assert (growing.labels, growing.value) == ({"topic": "up"}, 29_000)


def test_a_post_that_is_lost_is_told_and_one_that_will_be_sent_again_is_not():
    engine = Engine()
    for status in (413, 429):
        engine.health.declined("/v1/events", status, "No.")
    [refused] = engine.wait(MINUTE).metrics().matching("alert_requests_refused")
    assert refused.labels == {"route": "/v1/events", "status": "413"}
    assert not engine.wait(16 * MINUTE).metrics().matching("alert_requests_refused")
