"""Whatever team A writes or sends, team B's replies and series are as they would be with no A."""

import json
import random
import re
from itertools import chain

import pytest

from recalld.config.load import load_with_included
from recalld.ingest.records import Records, Sender
from recalld.serve.exporter.exposition import Exposition
from recalld.sources.source import Batch
from tests.support.engine import Engine, pair

TOKENS = [{"name": t, "token": t, "models": [f"{t}-*"], "may": ["post"]} for t in "ab"]
MAIN = {
    "include": "teams/*.yaml",
    "fields": {"reviewer": "by"},
    "http": {"tokens": TOKENS},
    "limits": {"models": 12, "total_classes": 40, "waiting": 200, "memory": 3_000_000},
    "metrics": {"max_series": 9000},
}
SETTINGS = [
    {"segments": {"payer": "user"}},
    {"segments": {"site": "site", "both": "[site, user]"}},
    {"segments": {"tag": "tags", "site": "site"}},
    {"join": {}},
    {"join": {"horizon": "30d", "vote": True}, "judges": ["*"]},
    {"join": {}, "review": {"per_day": 1000}},
    {"examples": True},
    {"abstain": [None]},
    {"classes": ["NA", "x"]},
    {"score_scale": "logit"},
    {"objectives": [{"at_least": 0.5, "step": "1s"}, {"metric": "f1", "max_drop": 0.1}]},
    {"objectives": [], "labels": {"team": "a"}},
    {"baseline": "b-1"},
    {"multilabel": True},
    {"beta": "no number"},
]
KEYS = ["a-*", "a-*", "a-*", "a-1", "*", "b-1", "b-*", "*-1", "?-2"]
B_SETTINGS = [{}, {"join": {}}, {"segments": {"site": "site"}, "examples": True}]
ODD = {
    "user": [{"name": "x"}, [1, 2, 3], "u" * 300],
    "tags": [["a", "b"], {"a": 1}],
    "by": ["r" * 300, {"name": "r"}, "ann"],
    "id": [[1, 2], {"a": 1}, 1e300],
    "prediction": [None, "NA", [0, 1]],
    "answer": [None, "NA", "x"],
    "model": [None],
}


def record(rng, team, wild):
    """A `wild` sender uses ids for models, classes and segment values."""
    many = 10**6 if wild else 2
    made = pair(rng.randrange(many), rng.randrange(2), id=rng.randrange(400 if wild else 40))
    made |= {"model": f"{team}-{rng.randint(1, 40 if wild else 2)}", "score": rng.random()}
    made |= {"site": rng.randrange(many), "by": "bo"}
    for field in rng.sample(list(ODD), rng.choice([0, 0, 1, 2])):
        made[field] = rng.choice(ODD[field])
    return made


class Teams(Engine):
    def __init__(self, folder, files):
        (folder / "teams").mkdir(parents=True)
        (folder / "main.yaml").write_text(json.dumps(MAIN))
        last_good = {}
        for name, models in files.items():
            (folder / "teams" / f"{name}.yaml").write_text(json.dumps({"models": models}))
            loaded = load_with_included(folder / "main.yaml", {}, last_good)
            last_good = {path: file.raw for path, file in loaded.files.items()}
        self.config, self.replies = loaded.config, []
        super().__init__()
        self.feed.seal = self._seal

    def _seal(self, batch, uncounted, now):
        own = range(sum(len(r.values) for r in batch.records if r.sender.name == "b"))
        self.replies.append([str(uncounted.get(at, "accepted")) for at in own])
        return []

    def post(self, **by_team):
        records = [
            Records([json.dumps(e).encode() for e in own], str, sender=Sender(t, (f"{t}-*",), True))
            for t, own in by_team.items()
        ]
        self.feed.batches.append(Batch(records))
        self.wait(1000)

    def series_of_b(self):
        own = Exposition(self.config.metrics)
        own.add_scores(self.view().for_team(("b-*",), "b"), live=True)
        texts = own.text().decode(), self.metrics().text
        found = (re.findall(r'(?m)^(.*[{,]model="b-.*) (.*)$', text) for text in texts)
        return [{(name, f"{float(value):.9g}") for name, value in each} for each in found]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_any_file_and_any_traffic_of_one_team_leave_another_as_it_was(tmp_path, seed):
    rng = random.Random(seed)
    of_b = {"b-*": rng.choice(B_SETTINGS) | {"objectives": [{"at_least": 0.9}]}}
    of_a = {
        rng.choice(KEYS): SETTINGS[seed % len(SETTINGS)] | rng.choice(SETTINGS[:8])
        for _ in range(rng.choice([1, 1, 2]))
    }
    alone, both = Teams(tmp_path / "1", {"b": of_b}), Teams(tmp_path / "2", {"b": of_b, "a": of_a})
    both.post(a=[record(rng, "a", wild=True) for _ in range(600)])
    alone.wait(1000)
    both.replies.clear()
    for _ in range(3):
        own = [record(rng, "b", wild=False) for _ in range(50)]
        alone.post(b=own)
        both.post(b=own, a=[record(rng, "a", rng.random() < 0.5) for _ in range(200)])
    for found, wanted in zip(chain(*both.replies), chain(*alone.replies), strict=True):
        assert found == wanted
    assert "accepted" in both.replies[0]
    for found, wanted in zip(both.series_of_b(), alone.series_of_b(), strict=True):
        assert wanted and found ^ wanted == set()


def test_a_team_over_its_share_is_refused_until_it_forgets(tmp_path):
    teams = Teams(tmp_path, {"b": {"b-*": {}}})
    teams.post(a=[pair(1, 1, model=f"a-{n}") for n in range(20)])
    teams.post(b=[pair(1, 1, model=f"b-{n}") for n in range(7)])
    assert teams.replies[-1][:6] == ["accepted"] * 6 and "limits.models" in teams.replies[-1][6]
    teams.loop.forget([f"a-{n}" for n in range(12)], False)
    teams.post(b=[pair(1, 1, model="b-6")])
    assert teams.replies[-1] == ["accepted"]


def test_a_flood_of_segment_values_leaves_another_teams_segments_whole(tmp_path, monkeypatch):
    monkeypatch.setitem(MAIN, "limits", {"memory": 400_000, "segment_values": 10**5})
    teams = Teams(tmp_path, {t: {f"{t}-*": {"segments": {"site": "site"}}} for t in "ab"})
    for turn in range(3):
        teams.post(a=[pair(1, 1, model="a-1", site=f"{turn} {n}", score=0.7) for n in range(3000)])
        teams.view()
    teams.post(b=[pair(1, 1, model="b-1", site="new", score=0.7)])
    assert "(other)" in {scope.value for scope in teams.view().segments("a-1")}
    assert teams.metrics()("segment_samples", model="b-1", value="new") == 1


def loaded(folder, include="teams/*.yaml", main=None, last_good=None, **files):
    (folder / "teams").mkdir(exist_ok=True)
    (folder / "main.yaml").write_text(json.dumps({"include": include} | (main or {})))
    for name, keys in files.items():
        models = keys if isinstance(keys, dict) else {key: {} for key in keys}
        (folder / "teams" / f"{name}.yaml").write_text(json.dumps({"models": models}))
    before = {path: file.raw for path, file in last_good.files.items()} if last_good else {}
    return load_with_included(folder / "main.yaml", {}, before)


def broken(found):
    return [path.rpartition("/")[2][:-5] for path in found.broken]


@pytest.mark.parametrize(
    "a, b, loser",
    [
        (["*"], ["pay-*"], ["a"]),
        (["*-eu"], ["pay-*"], ["a"]),
        (["ads-*", "pay-fraud"], ["pay-*"], ["a"]),
        (["pay-*"], ["pay-fraud"], ["b"]),
        (["*-ads", "ads-?"], ["*-pay"], []),
    ],
)
def test_at_a_first_start_one_of_two_files_that_overlap_is_broken(tmp_path, a, b, loser):
    assert broken(loaded(tmp_path, a=a, b=b)) == loser


def test_a_model_stays_with_the_file_that_had_it_or_has_the_scope(tmp_path):
    first = loaded(tmp_path, a=["ads-*"], b=["pay-fraud", "pay-eu"])
    later = loaded(tmp_path, last_good=first, a=["pay-*"])
    assert broken(later) == ["a"] and set(later.config.models) == {"ads-*", "pay-fraud", "pay-eu"}
    include = ["teams/*.yaml", {"path": "teams/a.yaml", "models": ["pay-*"]}]
    assert broken(loaded(tmp_path, include, last_good=first)) == ["b"]
    found = loaded(tmp_path, include, a=["pay-1", "ads-1"], b=["x"])
    assert "'ads-1' is outside" in next(iter(found.broken.values())).message


def test_a_file_may_refine_the_main_files_patterns_but_not_cover_its_models(tmp_path):
    main = {"models": {"*": {}, "core": {}}}
    assert broken(loaded(tmp_path, main=main, a=["ads-*"], b=["co*"])) == ["b"]


@pytest.mark.slow
def test_one_clash_among_many_files_takes_few_tries(tmp_path):
    files = {f"t{n}": {f"t{n}-*": {"baseline": f"t{n}-1"} if n != 77 else {}} for n in range(128)}
    files["t77"] = {"t77-*": {"join": {"vote": True}}}
    loaded(tmp_path, **files)
    tries = []
    found = load_with_included(tmp_path / "main.yaml", {}, accept=tries.append)
    assert broken(found) == ["t77"] and len(found.files) == 127 and len(tries) < 12


def test_each_team_has_its_own_budget_of_false_pages_or_its_share_of_one_that_is_set():
    def margins(**config):
        engine = Engine(
            http={"tokens": TOKENS}, objectives=[{"class": 1, "at_least": 0.5}], **config
        )
        engine.send(*(pair(1, 1, model=m) for m in ["b-1", "b-2", *(f"a-{n}" for n in range(64))]))
        return [engine.view().margins[engine.config.teams.of(m)] for m in ("a-1", "b-1")]

    assert margins() == pytest.approx([2.955, 0], abs=0.001)
    assert margins(false_pages=1) == pytest.approx([3.648, 0.182], abs=0.001)
