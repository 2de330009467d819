"""The `gnnkit` program: lists the commands, and turns failures into messages and exit statuses."""

import functools
import inspect
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Annotated, Any, NoReturn

import typer

from gnnkit.core.errors import GnnkitError, InputError, Stopped
from gnnkit.core.files import describe_os_error
from gnnkit.core.lazy import LazyTable
from gnnkit.core.progress import log, stderr
from gnnkit.core.text import printable_lines
from gnnkit.core.version import __version__

# In the order of `--help`: the pipeline first.
COMMANDS: LazyTable[Callable[..., None]] = LazyTable(
    {
        "generate": "gnnkit.cli.commands.generate:command",
        "train": "gnnkit.cli.commands.train:command",
        "eval": "gnnkit.cli.commands.eval:command",
        "report": "gnnkit.cli.commands.report:command",
        "check": "gnnkit.cli.commands.check:command",
        "clean": "gnnkit.cli.commands.clean:command",
        "diff": "gnnkit.cli.commands.diff:command",
        "export": "gnnkit.cli.commands.export:command",
        "info": "gnnkit.cli.commands.info:command",
        "list": "gnnkit.cli.commands.list:command",
        "predict": "gnnkit.cli.commands.predict:command",
        "sweep": "gnnkit.cli.commands.sweep:command",
        "wl": "gnnkit.cli.commands.wl:command",
    }
)

_SIGPIPE = 13  # Windows has broken pipes, but no such signal
_DEBUG = inspect.Parameter(
    "debug",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")],
)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = printable_lines(record.getMessage())
        if record.levelno >= logging.WARNING:
            stderr.print(f"warning: {message}", style="yellow", soft_wrap=True)
        else:
            stderr.print(message, soft_wrap=True)


def _explain(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        error = Stopped(signal.SIGINT)
    if isinstance(error, OSError):
        error = InputError(describe_os_error(error), path=error.filename)
    if isinstance(error, MemoryError):
        error = GnnkitError(f"out of memory. {error}".strip())
    assert isinstance(error, (GnnkitError, Stopped))
    return (str(error) if isinstance(error, Stopped) else f"error: {error}"), error.exit_status


def _with_error_handling(command: Callable[..., None]) -> Callable[..., None]:
    """The command with a `--debug` flag added, and our errors printed without a traceback."""

    @functools.wraps(command)
    def run(*, debug: bool, **options: Any) -> None:
        try:
            command(**options)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(128 + _SIGPIPE) from None
        except (GnnkitError, Stopped, KeyboardInterrupt, OSError, MemoryError) as error:
            if debug:
                traceback.print_exc()
            message, status = _explain(error)
            stderr.print(printable_lines(message), style="red", soft_wrap=True)
            raise typer.Exit(status) from None

    signature = inspect.signature(command, eval_str=True)
    parameters = [*signature.parameters.values(), _DEBUG]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gnnkit {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Benchmark graph neural networks: generate a dataset, train, eval, report."""
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.INFO)


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in COMMANDS.items():
        # Left to itself, click cuts a summary off at the end of its line.
        summary = (command.__doc__ or "").partition("\n\n")[0]
        app.command(name, short_help=summary)(_with_error_handling(command))
    return app


def _stop(signal_number: int, frame: FrameType | None) -> NoReturn:
    raise Stopped(signal_number)


def main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # Redirected output is a file like any other that we write, whatever letters the locale lacks.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        build_app()(prog_name="gnnkit")
    except Stopped as stopped:  # before any command began
        sys.exit(stopped.exit_status)
