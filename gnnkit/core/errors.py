"""The failures that gnnkit explains to its user, each with its exit status."""

import signal
from os import PathLike


class GnnkitError(Exception):
    """A failure whose message says enough, so the command line prints no traceback."""

    exit_status = 1


class InputError(GnnkitError):
    """Wrong usage or bad input. The message reads `file, line 3, column 'y': cause`.

    `about` names the settings or options at fault, so that whoever read them from a file can add the place.
    """

    exit_status = 2

    def __init__(
        self,
        cause: str,
        *,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
        column: str | int | None = None,
        about: str | tuple[str, ...] = (),
    ) -> None:
        place = [] if path is None else [str(path)]
        if line is not None:
            place.append(f"line {line}")
        if column is not None:
            place.append(f"column {column!r}")
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)
        self.cause, self.path, self.line, self.column = cause, path, line, column
        self.about = (about,) if isinstance(about, str) else about


def no_effect(setting: str, why: str) -> InputError:
    return InputError(f"setting {setting} has no effect{why}", about=setting)


class RunFailed(GnnkitError):
    """Training could not go on."""


class Diverged(RunFailed):
    """The loss is no longer finite: the settings' own doing, which training again would not cure."""


class OutOfMemory(RunFailed):
    """The settings need more memory than there is."""


class Stopped(BaseException):
    """A signal asked us to stop. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal_number: int, detail: str = "") -> None:
        super().__init__(signal_number, detail)
        self.signal_number, self.detail = signal_number, detail
        self.exit_status = 128 + signal_number

    def __str__(self) -> str:
        stopped = f"Stopped by {signal.Signals(self.signal_number).name}."
        return f"{stopped} {self.detail}".strip()
