"""Measure the results in docs/performance.md, and regenerate its tables and the README's.

Without STEPS all are run. `speed` and `limits` are timings, and need an idle machine.
"""

import json

import click

from tools.benchmark_report import measure
from tools.benchmark_report.publish import draw_accuracy_against_time, write_tables
from tools.paths import CHECKOUT

STEPS = {
    "accuracy": measure.measure_accuracy,
    "speed": measure.measure_speed,
    "limits": measure.measure_limits,
    "instructions": measure.measure_instructions,
}
RESULTS_PATH = CHECKOUT / "docs" / "figures.json"


@click.command(help=__doc__)
@click.argument("steps", nargs=-1, type=click.Choice(list(STEPS)))
def main(steps: tuple[str, ...]) -> None:
    results = json.loads(RESULTS_PATH.read_text())
    for step in steps or STEPS:
        results[step] = STEPS[step]()
        RESULTS_PATH.write_text(json.dumps(results, indent=1) + "\n")
    for page in ("docs/performance.md", "README.md"):
        write_tables(results, CHECKOUT / page)
    draw_accuracy_against_time(results, measure.IMAGE_DIRECTORY / "accuracy-speed.png")


if __name__ == "__main__":
    main()
