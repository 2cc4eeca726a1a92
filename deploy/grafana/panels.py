"""The few kinds of panel and variable that the dashboards are made of. All are core Grafana."""

from typing import Any

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")


def setting(name: str, value: object) -> models.DynamicConfigValue:
    return models.DynamicConfigValue(id_val=name, value=value)


def step(name: str, **options: object) -> models.DataTransformerConfig:
    return models.DataTransformerConfig(id_val=name, options=options)


def words(meanings: dict[int, tuple[str, str]]) -> list[models.DynamicConfigValue]:
    """Show each number as a word, in a colour."""
    options = {str(n): {"text": text, "color": color} for n, (text, color) in meanings.items()}
    return [
        setting("mappings", [{"type": "value", "options": options}]),
        setting("custom.cellOptions", {"type": "color-text"}),
    ]


def board(uid: str, title: str, variables: dict[str, str]) -> dashboard.Dashboard:
    """`variables` maps each name to the series whose label of that name it offers."""
    others = dashboard.DashboardLink("recalld").type(models.DashboardLinkType.DASHBOARDS)
    made = (
        dashboard.Dashboard(title).uid(uid).tags(["recalld"]).refresh("10s").time("now-1h", "now")
    )
    made.tooltip(models.DashboardCursorSync.CROSSHAIR)
    made.link(others.tags(["recalld"]).include_vars(True).keep_time(True))
    made.with_variable(
        dashboard.DatasourceVariable("datasource")
        .id("datasource")
        .label("data source")
        .type("prometheus")
    )
    # Where Prometheus has no such label, the variable is empty and matches every series.
    deployment = {
        "cluster": "recalld_build_info",
        "namespace": 'recalld_build_info{cluster="$cluster"}',
        "job": 'recalld_build_info{cluster="$cluster",namespace="$namespace"}',
    }
    for name, series in (deployment | variables).items():
        made.with_variable(
            dashboard.QueryVariable(name)
            .id(name)
            .datasource(SOURCE)
            .query(f"label_values({series}, {name})")
            .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(models.VariableSort.ALPHABETICAL_ASC)
        )
    return made


def label_filter() -> dashboard.AdHocVariable:
    """Grafana adds what is chosen to every query, and a model's `labels` are on all its series."""
    return dashboard.AdHocVariable("labels").id("labels").datasource(SOURCE)


def _query(at: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(chr(ord("A") + at)).datasource(SOURCE).expr(expression)


def graph(title: str, lines: dict[str, str], unit: str = "percentunit", span: int = 12) -> Any:
    """`lines` maps each legend to its query."""
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).span(span).height(8)
    for at, (legend, expression) in enumerate(lines.items()):
        panel.with_target(_query(at, expression).legend_format(legend).range())
    return panel


def figure(title: str, expression: str, unit: str = "short") -> Any:
    blue = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue")
    panel = stat.Panel().title(title).datasource(SOURCE).unit(unit).span(6).height(4)
    return panel.color_scheme(blue).with_target(_query(0, expression).instant())


def listing(title: str, columns: dict[str, str], span: int = 12, tidy: bool = True) -> Any:
    """A table with a column for each query, and a row for each set of labels."""
    panel = table.Panel().title(title).datasource(SOURCE).span(span).height(9)
    for at, expression in enumerate(columns.values()):
        panel.with_target(_query(at, expression).format(PromQueryFormat.TABLE).instant())
    if not tidy:
        return panel
    # Grafana calls the value `Value` if there is one query, and `Value #A` if there are more.
    names = {f"Value #{chr(ord('A') + at)}": name for at, name in enumerate(columns)}
    names["Value"] = next(iter(columns))
    panel.with_transformation(step("merge"))
    panel.with_transformation(step("organize", excludeByName={"Time": True}, renameByName=names))
    ratios = "accuracy|precision|recall|F1|macro .*|at best|at worst|difference|gap"
    of_breaches = "at least|at most|before|target|since the onset"
    return panel.override_by_regexp(f"^({ratios}|{of_breaches})$", [setting("decimals", 3)])
