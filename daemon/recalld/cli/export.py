"""`recalld export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from recalld.errors import Failure

_SHIPPED = Path(__file__).parents[1] / "deploy"


def export(folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.")]) -> None:
    """Write the Prometheus rules and the Grafana dashboards, over any of the same names."""
    try:
        for shipped in (_SHIPPED / "alerts.yaml", *sorted(_SHIPPED.glob("dashboards/*.json"))):
            target = folder / shipped.relative_to(_SHIPPED)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(shipped.read_bytes())
            print(f"Wrote {target}.")
    except OSError as error:
        raise Failure(f"Cannot write to {folder}: {error.strerror}.") from None
