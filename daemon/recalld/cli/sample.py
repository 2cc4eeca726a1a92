"""`recalld sample`."""

import sys
from typing import Annotated

from typer import Option

from recalld.cli.options import ConfigPath, Encoding, Inputs, configured
from recalld.config.values import wall_clock
from recalld.errors import ConfigError, Failure
from recalld.ingest.parsing.known_names import KnownNames
from recalld.ingest.parsing.parser import Parser
from recalld.ingest.records import refused
from recalld.join.review.sample import PrioritySample
from recalld.logs import log
from recalld.names import show, some
from recalld.serve.spreadsheets import as_csv
from recalld.sources.files.once import Files


def sample(
    files: Inputs,
    size: Annotated[int, Option(min=1, max=1_000_000, help="How many predictions to pick.")],
    config: ConfigPath = None,
    model: Annotated[str | None, Option(help="If the files hold several.")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Pick the predictions whose review tells most, and print them as CSV."""
    settings = configured(config).with_picking()
    parser = Parser(settings, KnownNames(settings))
    source = Files(files, settings, encoding)
    drawn = PrioritySample(settings, model, size)
    refusals = 0
    while not source.finished:
        batch = source.poll(0).records
        drawn.add(parsed := parser.read(batch, wall_clock()))
        for each in refused(batch, parsed.uncounted):
            if (refusals := refusals + 1) <= 3:
                log.warning("%s: %s", each.place, each.refusal)
    if refusals:
        log.warning("Records that were refused, and so cannot be picked: %s.", f"{refusals:,}")
    if len(drawn.models) > 1:
        raise ConfigError(f"The files hold the models {some(sorted(drawn.models))}. Give --model.")
    if not drawn.models:
        raise Failure(f"There is no prediction with an id{f' of {show(model)}' if model else ''}.")
    rows = [
        {"id": each.id, "weight": round(weight, 6), **each.show}
        | ({"link": each.link} if each.link else {})
        | {"answer": None}
        for each, weight in drawn.picks()
    ]
    sys.stdout.buffer.write(as_csv(rows))
