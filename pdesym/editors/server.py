"""A language server: the messages of `check` as one types, hover and completion."""

import asyncio
import re
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from pdesym import language, planning
from pdesym.editors import words
from pdesym.errors import Diagnostic, PdesymError, Position, SpecError
from pdesym.problem.record import Problem
from pdesym.resources import VERSION

PAUSE = 0.25
"""Seconds without a keystroke, after which a spec is checked."""
SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}

server = LanguageServer("pdesym", VERSION)
_problems: dict[str, Problem] = {}
"""By document, the last that could be read."""


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
async def checked(change: types.DidOpenTextDocumentParams) -> None:
    document = server.workspace.get_text_document(uri := change.text_document.uri)
    version = document.version
    await asyncio.sleep(PAUSE)
    if document.version == version and uri in server.workspace.text_documents:
        found = [_placed(document, message) for message in _messages(document)]
        server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, version))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(change: types.DidCloseTextDocumentParams) -> None:
    _problems.pop(change.text_document.uri, None)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(change.text_document.uri, []))


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(at: types.HoverParams) -> types.Hover | None:
    before, after, names = _around(at.text_document.uri, at.position)
    start, end = re.findall(r"\w*$", before)[0], re.findall(r"^\w*", after)[0]
    word = words.explained(start + end, before.removesuffix(start), names)
    return types.Hover(_described(word)) if word else None


@server.feature(types.TEXT_DOCUMENT_COMPLETION)
def completions(at: types.CompletionParams) -> list[types.CompletionItem]:
    before, _, names = _around(at.text_document.uri, at.position)
    return [
        types.CompletionItem(name, kind=types.CompletionItemKind[word.kind.title()], documentation=_described(word))
        for name, word in ({} if "#" in before else words.offered(before, names)).items()
    ]


def _messages(document: TextDocument) -> tuple[Diagnostic, ...]:
    try:
        text = document.source.removeprefix("\ufeff")
        _problems[document.uri] = problem = language.parse(text, name=document.uri, folder=Path(document.path).parent)
        return planning.check(problem).notes
    except SpecError as error:
        return error.diagnostics
    except PdesymError as error:
        return (Diagnostic(Position(document.uri), str(error)),)


def _placed(document: TextDocument, message: Diagnostic) -> types.Diagnostic:
    """One about a data file goes to the line that names the file."""
    at, text, lines = message.position, "\n".join(filter(None, [message.message, message.fix])), document.lines
    if at.file != document.uri:
        line = next((n for n, line in enumerate(lines, 1) if Path(at.file).name in line), 1)
        at, text = Position(line=line, length=len("".join(lines[line - 1 : line]).rstrip())), f"{at}: {text}"
    ends = (types.Position(at.line - 1, at.column - 1 + offset) for offset in (0, at.length))
    place = document.position_codec.range_to_client_units(lines, types.Range(*ends))
    return types.Diagnostic(
        place, text, SEVERITIES.get(message.severity, types.DiagnosticSeverity.Information), source="pdesym"
    )


def _around(uri: str, position: types.Position) -> tuple[str, str, dict[str, words.Word]]:
    """The line before and after the cursor, and the spec's names."""
    document = server.workspace.get_text_document(uri)
    at = document.position_codec.position_from_client_units(document.lines, position)
    line = "".join(document.lines[position.line : position.line + 1]).rstrip("\r\n")
    return line[: at.character], line[at.character :], words.declared(document.source, _problems.get(uri))


def _described(word: words.Word) -> types.MarkupContent:
    """As plain text, so that what a spec holds is never taken for markup."""
    return types.MarkupContent(types.MarkupKind.PlainText, "\n".join(filter(None, [word.meaning, word.code])))
