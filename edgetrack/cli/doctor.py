"""`edgetrack doctor`."""

import click

from edgetrack.cli.diagnostics import run_diagnostics


@click.command("doctor")
def command() -> int:
    """Check this machine's libraries and devices, and print the command that fixes each problem.

    Exits with 1 if an essential check fails.
    """
    has_essential_failure = False
    for result in run_diagnostics():
        has_failed = result.remedy is not None
        status = "ok" if not has_failed else "BROKEN" if result.essential else "lacks"
        click.echo(f"{status:<7}{result.subject:<18}{result.detail}")
        if has_failed:
            click.echo(f"{'':<25}fix: {result.remedy}")
        has_essential_failure |= has_failed and result.essential
    return int(has_essential_failure)
