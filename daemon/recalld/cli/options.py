"""The flags that several commands share, and their reading of files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.progress import Progress
from typer import Argument, Option

from recalld.config.load import Flags, load_config
from recalld.config.settings import Config
from recalld.daemon.allocator import calm_collector, tune_malloc
from recalld.daemon.loop import Loop
from recalld.daemon.replay import replay
from recalld.sources.sql.opening import every_record

ConfigPath = Annotated[Path | None, Option("--config", "-c", help="A YAML config file.")]
Listen = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Where to serve. [default: 127.0.0.1:9721]")
]
StateName = Annotated[
    str | None,
    Option(metavar="PATH_OR_URL", help="A SQLite file or postgresql:// URL. [default: recalld.db]"),
]
Brokers = Annotated[str | None, Option(metavar="LIST", help="Kafka brokers, comma-separated.")]
Topics = Annotated[
    list[str] | None, Option("--topic", metavar="NAME", help="A topic to read. May be repeated.")
]
Inputs = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="JSON, CSV, TSV, Parquet or .xlsx; - is standard input."),
]
Rehearse = Annotated[
    bool, Option("--rehearse", help="Pick as `review` would have, and use only those answers.")
]
When = Annotated[str | None, Option(metavar="TIME", help="Such as 2025-11-02, or 90d for ago.")]
Yes = Annotated[bool, Option("--yes", help="Do it. Without this, only show the plan.")]
Encoding = Annotated[str, Option(help="The encoding of text files with no byte-order mark.")]


def flags_of(
    state: str | None = None,
    brokers: str | None = None,
    topics: list[str] | None = None,
    listen: str | None = None,
) -> Flags:
    flags: dict[tuple[str, ...], object] = {("state",): state, ("listen",): listen}
    flags |= {("kafka", "bootstrap_servers"): brokers, ("kafka", "topics"): ",".join(topics or ())}
    return flags


def configured(
    path: Path | None,
    state: str | None = None,
    brokers: str | None = None,
    topics: list[str] | None = None,
) -> Config:
    return load_config(path, flags_of(state, brokers, topics))


Url = Annotated[str | None, Option(help="Ask this daemon. Its token goes in RECALLD_TOKEN.")]


def replayed(
    paths: list[Path],
    config: Config,
    encoding: str,
    sql: bool = False,
    rehearse: bool = False,
    history: bool = False,
) -> tuple[Loop, int]:
    """`replay`, with a progress bar. With `sql`, the config's tables are read too."""
    config = config if history else config.model_copy(update={"history": None})
    with progress_bar(paths) as progress:
        return replay(
            paths, config, encoding, every_record(config) if sql else (), rehearse, progress
        )


@contextmanager
def progress_bar(paths: Sequence[Path]) -> Iterator[Callable[[int], object]]:
    """Shows the reading of some files. It gives a function that takes the bytes read so far."""
    screen = Console(stderr=True)
    tune_malloc()
    calm_collector()
    with Progress(console=screen, transient=True, disable=not screen.is_terminal) as bar:
        size = sum(path.stat().st_size for path in paths if path.is_file())
        task = bar.add_task("Reading", total=size or None)
        yield lambda done: bar.update(task, completed=done)
