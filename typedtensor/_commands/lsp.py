"""`typedtensor lsp`: a language server, which checks a file when it is opened or saved. It never runs one."""

import argparse
from importlib.util import find_spec

from typedtensor._commands.findings import CommandError


def main(options: argparse.Namespace) -> int:
    if not (find_spec("pygls") and find_spec("mypy")):
        raise CommandError("it needs pygls and mypy: pip install 'typedtensor[lsp]'")
    from typedtensor._commands.server import server

    server.start_io()
    return 0
