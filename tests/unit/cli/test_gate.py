"""`report --gate`."""

import json

import pytest

RECALL = {"class": 1, "at_least": 0.8}


@pytest.fixture
def gate(cli, tmp_path):
    def call(hits, misses, *goals, more="", flags=(), **config):
        rows = "1,1,a\n" * hits + "1,0,a\n" * misses + "0,0,a\n" * 500 + more
        (tmp_path / "test.csv").write_text(f"answer,prediction,site\n{rows}")
        config = {"objectives": list(goals), "segments": {"site": "site"}} | config
        return cli("report", "test.csv", "--gate", *flags, config=config)

    return call


@pytest.mark.parametrize(
    ("hits", "misses", "status", "words"),
    [
        (900, 100, 0, "surely at least 0.8"),
        (53, 47, 3, "recall of '1' is 0.530"),
        (82, 18, 4, "too near 0.8"),
        (3, 0, 4, "too near 0.8"),
        (0, 0, 4, "there is no pair for it"),
    ],
)
def test_the_interval_decides(gate, hits, misses, status, words):
    done = gate(hits, misses, RECALL)
    assert done.status == status and words in done.out


def test_one_miss_outweighs_what_is_met_or_unsure(gate):
    goals = RECALL, RECALL | {"segment": "site"}, {"metric": "accuracy", "at_least": 0.88}
    done = gate(900, 50, *goals, more="1,0,b\n" * 40 + "1,1,c\n", flags=("--format", "json"))
    found = {
        (c["metric"], c["segment_value"]): c["outcome"] for c in json.loads(done.out)["checks"]
    }
    assert done.status == 3 and found == {
        ("accuracy", None): "met",
        ("recall", None): "met",
        ("recall", "a"): "met",
        ("recall", "b"): "missed",
        ("recall", "c"): "undecided",
    }


@pytest.mark.parametrize(
    "config",
    [
        {"objectives": [RECALL, {"class": "typo", "at_least": 0.8}]},
        {"objectives": [RECALL, RECALL | {"segment": "site", "value": "typo"}]},
        {"objectives": [{"at_least": 0.8}], "models": {"typo": {}}},
    ],
)
def test_an_objective_that_nothing_in_the_data_bears_on_is_no_pass(gate, config):
    done = gate(900, 100, **config)
    assert done.status == 4 and "'typo'" in done.out


@pytest.mark.parametrize("metric", ["precision", "f1", "accuracy", "macro_f1", "coverage"])
def test_every_metric_of_an_objective_can_pass_and_miss(gate, metric):
    def status(target):
        more = "0,1,a\n" * 100 + "1,?,a\n" * 100
        return gate(
            900, 100, {"metric": metric, "at_least": target}, more=more, abstain=["?"]
        ).status

    assert (status(0.6), status(0.99)) == (0, 3)


def test_many_refused_records_are_no_pass(gate):
    done = gate(900, 100, RECALL, more=",1,a\n" * 100)
    assert done.status == 4 and "100 of 1,600 records were refused" in done.out


def test_a_ratio_that_cannot_be_known_is_no_pass(cli, tmp_path):
    rows = "".join(f"{n},{n % 2},{'1' * (n % 2)}\n" for n in range(2000))
    (tmp_path / "test.csv").write_text(f"id,prediction,answer\n{rows}")
    done = cli("report", "test.csv", "--gate", config={"join": {}, "objectives": [RECALL]})
    assert done.status == 4 and "cannot be held against 0.8" in done.out


@pytest.mark.parametrize("goals", [(), ({"class": 1, "max_drop": 0.1},)])
def test_with_no_at_least_it_is_an_error(gate, goals):
    done = gate(900, 100, *goals)
    assert done.status == 2 and "needs an objective with `at_least`" in done.err
