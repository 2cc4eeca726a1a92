"""The JSON of `GET /v1/scores` and `report`. It is released, so keys may only be added."""

from typing import Literal, NotRequired, TypedDict

from recalld.analysis.scores.card import Scores
from recalld.analysis.scores.signs import Diagnosis
from recalld.ingest.event import Value

_Class = TypedDict("_Class", {"class": str | None})


class Ratios(TypedDict):
    """Of one class, or with none the macro averages. An end of an interval is there if known."""

    samples: float
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    accuracy_lower: NotRequired[float]
    accuracy_upper: NotRequired[float]
    precision_lower: NotRequired[float]
    precision_upper: NotRequired[float]
    recall_lower: NotRequired[float]
    recall_upper: NotRequired[float]
    f1_lower: NotRequired[float]
    f1_upper: NotRequired[float]


class ModelRow(Ratios, _Class):
    model: str
    verdict: str | None
    labels: dict[str, str]
    drift_summary: str | None
    has_events: bool
    """False for one that only the config names."""


class SegmentRow(Ratios):
    segment: str
    value: str


class Point(Ratios):
    time: int
    end: int


class PeriodPoint(Point):
    period: str
    predictions: int
    complete: bool
    late: int
    """Predictions that came when it was complete."""
    repaired: bool
    silence: tuple[str, str] | None
    """The first and last of the periods right after it that hold nothing."""


class Trend(TypedDict):
    window: str
    start: int
    end: int
    points: list[Point]


class MetBy(TypedDict):
    threshold: float
    recall: float
    precision: float


class Remedy(TypedDict):
    when: str
    config: str


class Reason(TypedDict):
    """Why some ratios are unknown."""

    reason: str
    """As in the label of `recalld_ratio_unknown`."""
    summary: str
    explanations: list[Remedy]


class Observed(TypedDict):
    """The plain count over the pairs seen, of a ratio that is corrected or left out."""

    value: float
    least: NotRequired[float]
    """This and the next hold whatever the missing answers are."""
    most: NotRequired[float]


class Goal(_Class):
    metric: str
    kind: str
    segment: str
    value: str
    state: str
    target: float | None
    evidence: float
    since: str | None
    unknown: NotRequired[Reason]
    met_by: NotRequired[MetBy]


class Grid(TypedDict):
    classes: list[str]
    rows: list[list[float]]
    left_out: int


class Confusion(TypedDict):
    answer: str
    prediction: str
    weight: float


class Curves(TypedDict):
    positive: str
    threshold: float
    thresholds: list[float]
    tp: list[float]
    fp: list[float]
    calibration: list[tuple[float, float, float]]


class Basis(TypedDict):
    """What the pairs of one predicted class stand for."""

    prediction: str
    pairs: float
    stands_for: float | None
    withheld: float


class ShownRefusal(TypedDict):
    time: str
    place: str
    reason: str
    message: str


class Place(TypedDict):
    """The part in a drop of one value of a segment, or of one bin of a feature."""

    segment: str
    value: str
    before: float | None
    during: float | None
    traffic_before: float
    traffic: float
    explains: float
    is_feature: NotRequired[bool]


class Grown(TypedDict):
    """The figures are shares of the pairs with this answer."""

    answer: str
    prediction: str
    before: float
    during: float


class Mistake(TypedDict):
    id: str | None
    time: str
    answer: Value | None
    prediction: Value | None
    score: float | None
    segments: dict[str, str]


class Evidence(_Class):
    name: str
    title: str
    before: float | None
    during: float | None


SliceCondition = TypedDict(
    "SliceCondition",
    {"feature": str, "values": list[str | None], "from": float | None, "to": float | None},
    total=False,
)
"""It has `values`, where None is a missing one; or both bounds, where None is no bound."""


class WeakSlice(_Class):
    model: str
    metric: str
    conditions: list[SliceCondition]
    share: float
    """Of the pairs that the ratio counts: for recall, of the positives."""
    value: float
    lower: float
    upper: float
    rest: float
    summary: str


class ChangedInput(TypedDict):
    feature: str
    change: str
    since: str
    effect: float | None
    """On the ratio in focus, if each value stays as hard as it was."""
    warns: bool
    summary: str


class FeatureBin(TypedDict):
    name: str
    before: float | None
    now: float | None
    value: float | None
    lower: float | None
    upper: float | None


class FeatureRow(TypedDict):
    feature: str
    drift: float | None
    missing: float | None
    bins: list[FeatureBin]


class FeaturesTab(_Class):
    metric: str
    features: list[FeatureRow]
    slices: list[WeakSlice]
    unknown: str | None


class Deeper(TypedDict):
    time: str
    ratio: float


class Explained(_Class):
    model: str
    metric: str
    kind: str
    segment: NotRequired[str]
    value: NotRequired[str]
    start: str
    end: str | None
    onset: str
    target: float | None
    before: float | None
    during: float | None
    cause: Literal["segment", "mix", "everywhere", "unknown"]
    where: list[Place]
    mix: list[Place]
    confusions: list[Grown]
    examples: list[Mistake]
    summary: str
    diagnosis: Diagnosis
    diagnosis_summary: str
    evidence: list[Evidence]
    next_step: str
    met_by: NotRequired[MetBy]
    deeper: NotRequired[Deeper]
    changed_inputs: NotRequired[list[ChangedInput]]
    slices: NotRequired[list[WeakSlice]]


class BreachRow(_Class):
    metric: str
    kind: str
    segment: str
    value: str
    start: str
    end: str | None


class ShownIncident(TypedDict):
    """The breaches of one drop. The first is the one that raised the alert."""

    end: str | None
    breaches: list[BreachRow]


class DifferenceRow(_Class):
    metric: str
    ratio: float | None
    baseline_ratio: float | None
    difference: float | None
    lower: float | None
    upper: float | None
    verdict: Literal["better", "no worse", "worse", "undecided"]
    wins: NotRequired[int]
    losses: NotRequired[int]
    ties: NotRequired[int]
    more_answers: NotRequired[int]
    why: NotRequired[str]
    known_from: NotRequired[str]


class Compared(DifferenceRow):
    """Its own row is that of the ratio that decides."""

    model: str
    segment: str | None
    value: str | None
    baseline: str
    window: str
    kind: Literal["paired", "unpaired"]
    pairs: float
    baseline_pairs: float
    margin: float
    summary: str
    ratios: list[DifferenceRow]
    notes: list[str]
    examples: dict[str, list[Mistake]]


class PredictedShare(_Class):
    share: float
    usual: float | None


class Sides(TypedDict):
    """What the page can compare."""

    values: dict[str, list[str]]
    """By segment."""
    baseline: str | None
    """As `--baseline` takes it."""


class JudgeRow(TypedDict):
    judge: str
    verdicts: float
    checked: float
    accuracy: float | None
    accuracy_lower: NotRequired[float]
    accuracy_upper: NotRequired[float]


class Judged(TypedDict):
    model: Scores
    """Against the judge alone."""
    judge: Scores
    """Against the people."""
    classes: list[dict[str, str | float]]
    judges: list[JudgeRow]


class ReviewerRow(TypedDict):
    reviewer: str
    compared: float
    """With so many answers of others to the same ids."""
    agreement: float


class Agreement(TypedDict):
    all_agree: float | None
    disputed: float
    disputed_ids: list[str]
    reviewers: list[ReviewerRow]


class GapRow(_Class):
    """A value's ratio minus that of all other values together."""

    segment: str
    value: str
    metric: str
    ratio: float
    others: float
    gap: float
    lower: float
    upper: float
    exceeded: bool


class ShownGaps(TypedDict):
    at_most: float | None
    rows: list[GapRow]
    too_wide: list[GapRow]
    """Since the start, which is what the alert goes by."""


class Detail(_Class):
    model: str
    window: str
    positive: str
    """The class that scores, and so estimates, are about."""
    ratios: Ratios
    absent: dict[str, str]
    observed: NotRequired[dict[str, Observed]]
    unknown: NotRequired[list[Reason]]
    scores: Scores
    classes: list[dict[str, str | float]]
    """Each has `class`, and its scores and outcomes by name."""
    matrix: Grid | None
    confusions: list[Confusion]
    objectives: list[Goal]
    segments: list[SegmentRow]
    curves: Curves | None
    accuracy_by_coverage: NotRequired[list[tuple[float, float]]]
    """If the model also abstained where it is least sure: its coverage, and its accuracy."""
    trend: Trend | None
    join: dict[str, float] | None
    reviews: NotRequired[dict[str, str | float]]
    gaps: NotRequired[ShownGaps]
    judged: NotRequired[Judged]
    agreement: NotRequired[Agreement]
    basis: list[Basis]
    unit: str
    """What the matrix counts: `pairs`, or `estimated predictions`."""
    warnings: list[str]
    calibration: list[tuple[float, float, float]]
    """For each bucket in use: its mean probability, the share that came true, and its weight."""
    predicted: list[PredictedShare]
    drift_summary: str | None
    breaches: NotRequired[list[Explained]]
    """Only those that lead an incident, or that were asked for."""
    incidents: NotRequired[list[ShownIncident]]
    examples: NotRequired[list[Mistake]]
    sides: NotRequired[Sides]
    repairs: NotRequired[list[tuple[str, str]]]
    """The periods that were replaced or dropped."""
    changed_inputs: NotRequired[list[ChangedInput]]
    """It is there if the model watches features."""


class Overview(TypedDict):
    now: str
    timezone: str
    window: str
    windows: list[str]
    models: list[ModelRow]
    retired: int
    records: float
    passed_over: float
    rejected: dict[str, float]
    refusals: list[ShownRefusal]
    limits_reached: list[str]
    out_of_memory: dict[str, int]
    watched: int
    false_pages: float
    """At most, in 30 days, of so many steady series."""
    token: NotRequired[dict[str, str | bool]]
    broken_files: NotRequired[list[str]]
    refused_requests: NotRequired[list[dict[str, str | int]]]
    left_out: NotRequired[str]
    simulated: NotRequired[bool]
    problems: NotRequired[list[str]]
    detail: NotRequired[Detail]
