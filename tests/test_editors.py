import json
import subprocess
import sys

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from pygments.lexers import get_lexer_by_name
from pygments.token import Error, Keyword, Name

from pdesym.resources import shipped

ROD = "space x in [0, 1[m]]\nfield θ\nθ'' = 0\nθ(0) = 0\nθ(1[m]) = 2[K]\n"


@pytest.fixture(scope="module")
def editor():
    """Sends a message to `pdesym lsp`, and gives the reply or the next diagnostics."""
    with subprocess.Popen(
        [sys.executable, "-m", "pdesym", "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:

        def send(method, is_request=True, **params):
            body = json.dumps(
                {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": 1} if is_request else {})
            )
            server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
            server.stdin.flush()
            headers = dict(line.decode().split(": ") for line in iter(server.stdout.readline, b"\r\n"))
            reply = json.loads(server.stdout.read(int(headers["Content-Length"])))
            return reply["result"] if is_request else reply["params"]["diagnostics"]

        send("initialize", processId=None, rootUri=None, capabilities={})
        yield send
        server.kill()


def opened(editor, folder, text):
    document = {"uri": (folder / "a.pde").as_uri(), "languageId": "pde", "version": 1, "text": text}
    return {"uri": document["uri"]}, editor("textDocument/didOpen", False, textDocument=document)


def test_errors_come_and_go_as_one_types(editor, tmp_path):
    document, (error,) = opened(editor, tmp_path, ROD.replace("= 0\n", "= kapa\n", 1))
    place = {"start": {"line": 2, "character": 6}, "end": {"line": 2, "character": 10}}
    assert (error["range"], error["severity"], "undeclared name kapa" in error["message"]) == (place, 1, True)
    change = {"textDocument": document | {"version": 2}, "contentChanges": [{"range": place, "text": "0"}]}
    assert editor("textDocument/didChange", False, **change) == []
    hover = editor("textDocument/hover", textDocument=document, position={"line": 3, "character": 0})
    assert hover["contents"]["value"] == "a field, in K, from line 2\nfield θ"


def test_a_mistake_in_a_data_file_is_shown_at_its_name(editor, tmp_path):
    (tmp_path / "log.csv").write_text("x,θ\n0.5,1\n0.7,oops\n", "utf-8")
    _, (error,) = opened(editor, tmp_path, ROD + 'data "log.csv"\n')
    assert (error["range"]["start"]["line"], "log.csv:3" in error["message"]) == (5, True)


@pytest.mark.parametrize(
    ("line", "present", "absent"),
    [
        ("fie", "field", "sin"),
        ("θ' = (1 + ", "θ", "field"),
        ("θ = bes", "besselj", "tol"),
        ("option t", "tol", "θ"),
        ("stage ", "ddr", "x"),
    ],
)
def test_completion_while_a_line_is_unfinished(editor, tmp_path, line, present, absent):
    document, _ = opened(editor, tmp_path, ROD + line)
    items = editor("textDocument/completion", textDocument=document, position={"line": 5, "character": len(line)})
    labels = {item["label"] for item in items}
    assert (present in labels, absent in labels) == (True, False)


def test_the_lexer():
    lexer = get_lexer_by_name("pde")
    for text in (path.read_text("utf-8") for path in shipped("specs").glob("*.pde")):
        kinds, parts = zip(*lexer.get_tokens(text))
        assert ("".join(parts), Error in kinds) == (text, False)
    kinds = {text: kind for kind, text in lexer.get_tokens("# a\n  let k = sin(2[mm])\ntime = 1")}
    assert [kinds[text] for text in ("let", "sin", "[mm]", "time")] == [Keyword, Name.Builtin, Keyword.Type, Name]


def test_the_cell_magic(capsys):
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "pdesym")
    shell.run_cell_magic("pde", "rod tol=1e-8", ROD)
    assert (shell.user_ns["rod"](x=0.5)["θ"], shell.user_ns["rod"].settings.tol) == (pytest.approx(1), 1e-8)
    shell.run_cell_magic("pde", "--verify", ROD + "exact θ = 2[K/m]*x")
    assert "verdict: proved" in capsys.readouterr().out
    with pytest.raises(UsageError, match="<cell>:4:"):
        shell.run_cell_magic("pde", "", ROD.replace("''", "'' + q"))
    InteractiveShell.clear_instance()
