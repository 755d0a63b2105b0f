"""The command group: imports each command lazily, and reports errors in one line."""

import gc
import importlib
from typing import NoReturn

import click

from edgetrack.cli.signals import on_stop_signal
from edgetrack.utils.log import format_error, log, log_to_stderr

# name: (module, line in the help)
_COMMANDS = {
    "demo": ("edgetrack.cli.demo", "Track a built-in scene: no camera is needed."),
    "run": ("edgetrack.cli.run", "Track a target in a camera, a stream or a file."),
    "listen": ("edgetrack.cli.listen", "Print results as a controller receives them."),
    "command": ("edgetrack.cli.command", "Tell a runner to track, correct or stop."),
    "eval": ("edgetrack.evaluation.command", "Score methods on annotated sequences."),
    "train": ("edgetrack.cli.train", "Fine-tune the default method on annotated video."),
    "bench": ("edgetrack.cli.bench", "Time each method on this machine."),
    "doctor": ("edgetrack.cli.doctor", "Check this machine's libraries and devices."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(_COMMANDS[cmd_name][0]).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


def _raise_interrupt() -> NoReturn:
    raise KeyboardInterrupt


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="edgetrack", prog_name="edgetrack")
@click.pass_context
def edgetrack(context: click.Context) -> None:
    """A visual tracker for small boards."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help(), err=True)
        context.exit(2)
    if context.invoked_subcommand != "run":  # `run` has more to import first.
        gc.enable()
    if context.invoked_subcommand in ("eval", "train", "bench"):
        on_stop_signal(_raise_interrupt)  # They unwind, to end their worker processes.


def execute() -> int:
    """Runs the command line. Returns 0 if done or stopped, 1 on failure, 2 on bad usage."""
    log_to_stderr()
    try:
        exit_code = edgetrack.main(prog_name="edgetrack", standalone_mode=False)
    except click.Abort:
        return 0
    except click.ClickException as error:
        log.error("error: %s", error.format_message())
        return error.exit_code
    except (OSError, ValueError, MemoryError) as error:
        log.error("error: %s", format_error(error))
        return 1
    return exit_code if isinstance(exit_code, int) else 0
