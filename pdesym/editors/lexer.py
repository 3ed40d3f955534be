"""A Pygments lexer, which Pygments finds by the name `pde`."""

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from pdesym.language.functions import NAMES
from pdesym.language.shape_calls import EXAMPLES
from pdesym.language.syntax import KEYWORDS, RESERVED

_STATEMENT = "|".join(sorted(KEYWORDS, key=len, reverse=True))
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class PdeLexer(RegexLexer):  # type: ignore[misc]
    name = "pdesym"
    aliases: ClassVar = ["pde", "pdesym"]
    filenames: ClassVar = ["*.pde"]
    tokens: ClassVar = {
        "root": [
            (r"#.*", Comment.Single),
            (
                rf"^([ \t]*)((?i:complex[ \t]+(?:field|unknown)|{_STATEMENT}))(?=[ \t]+[^\s=])",
                bygroups(Whitespace, Keyword),
            ),
            (r"\n|[^\S\n]+", Whitespace),
            (r'"[^"\n]*"?', String),
            (rf"({_NUMBER})(\[[^\[\],\n]+\])?", bygroups(Number, Keyword.Type)),
            (words(RESERVED, suffix=r"\b"), Operator.Word),
            (words((*NAMES, *EXAMPLES), suffix=r"(?=\()"), Name.Builtin),
            (words(("pi", "π", "inf", "boundary", "rest", "normal", "domain"), suffix=r"\b"), Name.Constant),
            (r"\w+", Name),
            (r"[-+*/^=<>!&'∇·×−≤≥∈]", Operator),
            (r"[()\[\],:.\\]", Punctuation),
            (r".", Text),
        ]
    }
