"""The language server's answers."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from importlib.metadata import version
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls import uris
from pygls.lsp.server import LanguageServer

from typedtensor._commands import shapes, static
from typedtensor._commands.findings import CommandError, Finding
from typedtensor.mypy_plugin.report import Expression, Span

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_FOR_ERROR = re.compile(r" \(for the error on line (\d+)\)$")


class _Saved(NamedTuple):
    """A file as it was checked."""

    lines: list[str]
    findings: list[Finding]  # also those in the files that it imports
    expressions: list[Expression]
    hints: dict[int, str]


_UNCHECKED = _Saved([], [], [], {})


def _lines(path: str) -> list[str]:
    try:
        return decode_source(Path(path).read_bytes()).split("\n")
    except (OSError, SyntaxError, UnicodeError):
        return []


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("typedtensor", version("typedtensor"))
        self.saved: dict[str, _Saved] = {}  # for each open file
        self._mypy = static.Mypy(stands_by=True)
        self._waiting: list[str] = []
        self._busy = asyncio.Lock()
        self._published: set[str] = set()

    async def check(self, first: str, *others: str) -> None:
        """One check runs at a time, and saves that come meanwhile share the next."""
        self._waiting = list(dict.fromkeys([first, *self._waiting, *others]))
        async with self._busy:
            while self._waiting:
                uri = self._waiting.pop(0)
                path = uris.to_fs_path(uri)
                if path is None or not Path(path).is_file():
                    continue
                try:
                    saved = await asyncio.to_thread(self._check, path)
                except CommandError as error:
                    self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"typedtensor: {error}"))
                    continue
                if uri in self.saved:  # or it has been closed meanwhile
                    self.saved[uri] = saved
                    self.publish()

    def _check(self, path: str) -> _Saved:
        lines = _lines(path)
        findings, by_file = self._mypy.check([Path(path)])
        (expressions,) = by_file.values()
        if lines != _lines(path):  # it has been saved again, and that check will follow
            expressions = []
        return _Saved(lines, findings, expressions, shapes.by_line("\n".join(lines), expressions))

    def publish(self) -> None:
        """An open file's findings are those of its own check, which is the latest."""
        opened = {uris.to_fs_path(uri): uri for uri in self.saved}
        by_uri: dict[str, dict[Finding, None]] = {uri: {} for uri in (*self._published, *self.saved)}
        for uri, saved in self.saved.items():
            for each in saved.findings:
                if opened.get(each.path, uri) == uri:
                    by_uri.setdefault(opened.get(each.path) or Path(each.path).as_uri(), {})[each] = None
        for uri, findings in by_uri.items():
            diagnostics = list(self._diagnostics(uri, list(findings)))
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))
        self._published = {uri for uri, findings in by_uri.items() if findings}
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def _diagnostics(self, uri: str, findings: Sequence[Finding]) -> Iterator[types.Diagnostic]:
        lines = self.saved[uri].lines if uri in self.saved else _lines(findings[0].path) if findings else []

        def place(finding: Finding) -> types.Range:
            text = "".join(lines[finding.line - 1 : finding.line]).encode()
            return self.range_of(lines, Span(finding.line, *finding.columns or (0, finding.line, len(text))))

        def error_line(note: Finding) -> int:
            return int(match[1]) if (match := _FOR_ERROR.search(note.message)) else note.line

        notes = [each for each in findings if each.severity == "note"]
        faulty = {each.line for each in findings if each.severity != "note"}
        for each in findings:
            if each.severity != "note" or error_line(each) not in faulty:
                related = [
                    types.DiagnosticRelatedInformation(types.Location(uri, place(x)), _FOR_ERROR.sub("", x.message))
                    for x in notes
                    if each.severity != "note" and error_line(x) == each.line
                ]
                severity = _SEVERITIES[each.severity]
                yield types.Diagnostic(
                    place(each), each.message, severity, each.code, source=self.name, related_information=related
                )

    def range_of(self, lines: Sequence[str], span: Span, shift: int = 0) -> types.Range:
        """Columns are bytes to Python, and to most editors UTF-16 units."""

        def position(line: int, column: int) -> types.Position:
            before = "".join(lines[line - 1 : line]).encode()[:column].decode(errors="ignore")
            return types.Position(max(line - 1 + shift, 0), self.workspace.position_codec.client_num_units(before))

        return types.Range(position(span.line, span.column), position(span.end_line, span.end_column))

    async def current(self, uri: str) -> tuple[_Saved, dict[int, int]]:
        """The last check, and for each line that has not been edited since, its number then. They count from 0."""
        async with self._busy:
            saved = self.saved.get(uri, _UNCHECKED)
        now = re.split(r"\r\n|\r|\n", self.workspace.get_text_document(uri).source) if saved.lines else []
        blocks = SequenceMatcher(None, now, saved.lines).get_matching_blocks()
        return saved, {new + step: old + step for new, old, size in blocks for step in range(size)}


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
async def _opened(params: types.DidOpenTextDocumentParams) -> None:
    server.saved[params.text_document.uri] = _UNCHECKED
    await server.check(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
async def _saved(params: types.DidSaveTextDocumentParams) -> None:
    await server.check(params.text_document.uri, *server.saved)  # the others may import it


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    server.saved.pop(params.text_document.uri, None)
    server.publish()


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def _hover(params: types.HoverParams) -> types.Hover | None:
    saved, line_then = await server.current(params.text_document.uri)
    at = params.position
    if at.line not in line_then:
        return None
    shift = at.line - line_then[at.line]
    # Of the expressions around the cursor, the innermost starts last and ends first.
    for each in sorted(saved.expressions, key=lambda each: (-each.span.line, -each.span.column, each.span[2:])):
        place = server.range_of(saved.lines, each.span, shift)
        if each.shape is not None and place.start <= at < place.end:
            return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, str(each)), place)
    return None


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
async def _hints(params: types.InlayHintParams) -> list[types.InlayHint]:
    saved, line_then = await server.current(params.text_document.uri)
    hints = []
    for line, old in line_then.items():
        if params.range.start.line <= line <= params.range.end.line and old + 1 in saved.hints:
            end = types.Position(line, server.workspace.position_codec.client_num_units(saved.lines[old]))
            hints.append(types.InlayHint(end, saved.hints[old + 1], types.InlayHintKind.Type, padding_left=True))
    return hints
