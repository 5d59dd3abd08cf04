"""Errors are worded for the command line. This puts their flags and commands into Python."""

import inspect
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import wraps
from typing import Any, TypeVar

from driftdesk.engine.model.errors import DriftdeskError

Class = TypeVar("Class", bound=type)
Methods = Mapping[str, inspect.Signature]

_FLAG = r"--[a-z]+(?:-[a-z]+)*"
_VALUE = r"(?:[A-Z]+\b|\d[\w-]*|b-\d+|'[^']*')"
_COMMAND = re.compile(r"`driftdesk ([^`]+)`|(?<=: )driftdesk (.+)$")
_OPTION = re.compile(rf"(?<![^\s(])({_FLAG})(?: ({_VALUE}))?(?![\w/-]|\.\w)")
_KEYWORDS = {"--force": "overwrite", "--from": "database", "--row": "rows"}
"""The flags whose keyword has another name."""
_PHRASES = {
    "Name one with -w,": "Check the path,",
    "`driftdesk init`": "`Workspace.create(path)`",
    ", or --dry-run to see the draft": "",
}


def in_python(message: str, methods: Methods) -> str:
    """Reword `driftdesk log orders` as a call, and `--batch-by` as a keyword of these methods.

    A command that no method can do stays as it is.
    """
    keywords = {name: p for method in methods.values() for name, p in method.parameters.items()}

    def option(found: re.Match[str]) -> str:
        if not (parameter := keywords.get(_keyword(found[1]))):
            return found[0]
        if _is_switch(parameter):
            return f"{parameter.name}=True" + found[0].removeprefix(found[1])
        return f"{parameter.name}={_literal(found[2])}" if found[2] else f"`{parameter.name}`"

    for phrase, reworded in _PHRASES.items():
        message = message.replace(phrase, reworded)
    pieces, done = [], 0
    for command in _COMMAND.finditer(message):
        call = _call(command[1] or command[2], methods)
        pieces += [_OPTION.sub(option, message[done : command.start()]), call or command[0]]
        done = command.end()
    return "".join([*pieces, _OPTION.sub(option, message[done:])])


def _call(command: str, methods: Methods) -> str | None:
    name, *words = re.findall(r"'[^']*'|\S+", command)
    if not (method := methods.get(name)):
        return None
    lacks_source = "source" in method.parameters and words and words[0].startswith("--")
    arguments = ["SOURCE"] if lacks_source else []
    while words:
        if not (word := words.pop(0)).startswith("--"):
            arguments.append(_literal(word))
        elif not (parameter := method.parameters.get(_keyword(word))):
            return None
        elif _is_switch(parameter):
            arguments.append(f"{parameter.name}=True")
        else:
            arguments.append(f"{parameter.name}={_literal(words.pop(0)) if words else '...'}")
    return f"`workspace.{name}({', '.join(arguments)})`"


def _keyword(flag: str) -> str:
    return _KEYWORDS.get(flag) or flag.removeprefix("--").replace("-", "_")


def _is_switch(parameter: inspect.Parameter) -> bool:
    return parameter.default is False


def _literal(word: str) -> str:
    """Quote a value, but not a placeholder such as FILE."""
    return word if word.isupper() or word.isdigit() else repr(word.strip("'"))


def advising_python(cls: Class) -> Class:
    """Make a class's public methods reword their errors, unless `_advises_python` is False."""
    methods = {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_"))
    }

    def reword(error: DriftdeskError) -> None:
        signatures = {name: inspect.signature(method) for name, method in methods.items()}
        error.args = tuple(in_python(str(part), signatures) for part in error.args)

    for name, method in methods.items():
        setattr(cls, name, _rewording(method, reword))
    return cls


def _rewording(
    method: Callable[..., Any], reword: Callable[[DriftdeskError], None]
) -> Callable[..., Any]:
    @contextmanager
    def catching() -> Iterator[None]:
        try:
            yield
        except DriftdeskError as error:
            reword(error)
            raise

    def yielding(results: Generator[Any, Any, Any]) -> Iterator[Any]:
        with catching(), closing(results):
            for result in results:
                if isinstance(result, DriftdeskError):
                    reword(result)
                yield result

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._advises_python:
            return method(self, *args, **kwargs)
        with catching():
            result = method(self, *args, **kwargs)
        return yielding(result) if isinstance(result, Generator) else result

    return wrapper
