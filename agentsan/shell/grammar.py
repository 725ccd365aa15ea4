"""The parser for bash."""

from importlib.machinery import PathFinder
from typing import Any

from tree_sitter import Language, Node, Parser


def _binding() -> Any:
    """The package imports `importlib.resources` for its queries: a quarter of a hook call. Its binding is enough."""
    package = PathFinder.find_spec("tree_sitter_bash")
    folders = package.submodule_search_locations if package else None
    spec = PathFinder.find_spec("tree_sitter_bash._binding", folders) if folders else None
    if spec and spec.loader and (module := spec.loader.create_module(spec)):
        spec.loader.exec_module(module)
        return module
    import tree_sitter_bash

    return tree_sitter_bash


_BASH = Language(_binding().language())


def parse(text: str) -> Node:
    """Bash too drops NUL from what it reads."""
    return Parser(_BASH).parse(text.replace("\0", "").encode(errors="replace")).root_node
