"""The output options shared by the evaluation commands."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click

from edgetrack.evaluation.report import Report, create_report
from edgetrack.evaluation.sot_metrics import EvaluationRun, compute_overall_metrics

Command = TypeVar("Command", bound=Callable[..., None])

_STDOUT = Path("-")
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_output_options(command: Command) -> Command:
    """Adds the click options that `Outputs` takes."""
    path_type = click.Path(dir_okay=False, writable=True, allow_dash=True, path_type=Path)
    for option in (
        click.option("--overwrite", is_flag=True, help="Replace output files that exist."),
        click.option(
            "--plot", type=path_type, help="Draw success and precision: .png, .svg or .pdf."
        ),
        click.option(
            "--json", type=path_type, help="Write the results as JSON; - is standard output."
        ),
        click.option(
            "--csv", type=path_type, help="Write the results as CSV; - is standard output."
        ),
    ):
        command = option(command)
    return command


@dataclass(frozen=True)
class Outputs:
    """Output paths, validated at construction so that a bad one fails before the evaluation."""

    csv: Path | None
    json: Path | None
    plot: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        paths = [path for path in (self.csv, self.json, self.plot) if path]
        if len({path.resolve() for path in paths}) < len(paths):
            raise click.UsageError("--csv, --json and --plot each need a file of their own")
        for path in (path for path in paths if path != _STDOUT):
            if path.is_file() and not self.overwrite:
                raise click.UsageError(f"{path} exists: choose another name, or add --overwrite")
            if not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
                raise click.UsageError(
                    f"cannot write {path}: its directory is missing or read-only"
                )
        if self.plot and self.plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise click.UsageError(f"--plot takes a file ending in {', '.join(_PLOT_SUFFIXES)}")
        if self.plot and not importlib.util.find_spec("matplotlib"):
            raise click.ClickException("--plot needs matplotlib: pip install matplotlib")

    def write_runs(self, runs: list[EvaluationRun]) -> None:
        """Writes the report of single-object `runs`, and their plot."""
        self.write_report(create_report(runs))
        if self.plot:
            from edgetrack.evaluation.plots import draw_curves

            with _convert_write_errors():
                draw_curves(compute_overall_metrics(runs), self.plot)

    def write_report(self, report: Report) -> None:
        """Prints the tables, to standard error if standard output carries CSV or JSON."""
        click.echo(report.tables, err=_STDOUT in (self.csv, self.json))
        for path, text in ((self.csv, report.csv), (self.json, report.json)):
            if path:
                with (
                    _convert_write_errors(),
                    click.open_file(path, "w", "utf-8", "backslashreplace") as file,
                ):
                    file.write(text)


@contextmanager
def _convert_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"cannot write the results: {error}") from None
