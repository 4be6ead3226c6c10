"""The command line. docs/commands.md is its manual.

| module | its job |
| --- | --- |
| `check`, `shapes`, `lsp` | one command each |
| `server` | the language server that `lsp` starts |
| `static` | runs mypy, and reads what it found |
| `script` | runs a script dry, in a process of its own |
| `findings` | an error or a note, as all of them report it |
"""

import argparse
import io
import sys
from importlib import import_module
from pathlib import Path

from typedtensor._commands.findings import CommandError


def _existing(text: str) -> Path:
    if not (path := Path(text).expanduser()).exists():
        raise argparse.ArgumentTypeError(f"there is no {text}")
    return path


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= 86400:
        raise argparse.ArgumentTypeError(f"it must be above 0 and at most a day, 86400, not {text}")
    return seconds


def add_to(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="command")

    def add(name: str, what: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=what, description=what)

    check = add("check", "find mistakes of shapes, dtypes, devices and tapes")
    check.add_argument("paths", nargs="*", type=_existing, metavar="PATH", help="files and folders (default: .)")
    check.add_argument("--timeout", type=_seconds, default=60, metavar="SECONDS", help="for --run (default: 60)")
    check.add_argument("--show-output", action="store_true", help="for --run: show what the script prints")
    check.add_argument(
        "--run",
        nargs=argparse.REMAINDER,
        help="SCRIPT [ARGS...]: also run this, with no memory and no kernels. All that follows it is the script's",
    )
    add("shapes", "print a file with the shape that each line gives").add_argument("file", type=_existing)
    add("lsp", "serve shapes and errors to an editor").add_argument(
        "--stdio", action="store_true", help="the only transport, which some editors ask for"
    )


def run(options: argparse.Namespace) -> int:
    """The exit status: 1 for a mistake in the code, and 2 if it could not be checked."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack a character of the source
    try:
        status: int = import_module(f"{__name__}.{options.command}").main(options)
    except CommandError as error:
        print(f"typedtensor {options.command}: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as from `| head`
        sys.stdout = None
        return 141
    except KeyboardInterrupt:
        return 130
    return status
