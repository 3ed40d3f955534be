"""Support for writing specs: a language server, a lexer for highlighting, and a notebook cell."""
