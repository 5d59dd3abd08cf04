"""Errors and findings advise commands and flags. This puts those into Python."""

import inspect
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import is_dataclass, replace
from functools import cache, wraps
from typing import Any, TypeVar, cast

from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.values import Value

Class = TypeVar("Class", bound=type)
Result = TypeVar("Result")
Methods = Mapping[str, inspect.Signature]

_FLAG = r"--[a-z]+(?:-[a-z]+)*"
_VALUE = r"(?:[A-Z]+\b|\d[\w-]*|b-\d+|'[^']*')"
_COMMAND = re.compile(
    r"`driftdesk ([^`]+)`|(?:(?<=: )|(?<=with ))driftdesk ((?:'[^']*'|.)+?)(?=[.,](?: |$)|$)"
)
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
    pairs = []
    while words:
        if not (word := words.pop(0)).startswith("--"):
            arguments.append(_literal(word))
        elif not (parameter := method.parameters.get(_keyword(word))):
            return None
        elif _is_switch(parameter):
            arguments.append(f"{parameter.name}=True")
        elif word == "--option" and words[1:]:  # It has two values, and can be repeated.
            pairs.append(f"({_literal(words.pop(0))}, {_literal(words.pop(0))})")
        else:
            arguments.append(f"{parameter.name}={_literal(words.pop(0)) if words else '...'}")
    if pairs:
        arguments.append(f"option=[{', '.join(pairs)}]")
    return f"`workspace.{name}({', '.join(arguments)})`"


def _keyword(flag: str) -> str:
    return _KEYWORDS.get(flag) or flag.removeprefix("--").replace("-", "_")


def _is_switch(parameter: inspect.Parameter) -> bool:
    return parameter.default is False


def _literal(word: str) -> str:
    """Quote a value, but not a placeholder such as FILE."""
    return word if word.isupper() or word.isdigit() else repr(word.strip("'"))


def with_python_actions(result: Result, cls: type) -> Result:
    """Reword the `action` of each finding in a result, for the methods of this class."""
    changed: Any = result
    if isinstance(result, Finding):
        changed = catalogue.with_advice(result, lambda action: in_python(action, _signatures(cls)))
    elif isinstance(result, list):
        changed = [with_python_actions(item, cls) for item in result]
    elif isinstance(result, Value):
        parts = {name: (part, with_python_actions(part, cls)) for name, part in result}
        changed = result.but(**{name: new for name, (old, new) in parts.items() if new != old})
    elif is_dataclass(result) and not isinstance(result, type):
        own = {name: part for name, part in vars(result).items() if isinstance(part, Value)}
        changed = replace(result, **{name: with_python_actions(own[name], cls) for name in own})
    return cast(Result, changed)


def advising_python(cls: Class) -> Class:
    """Make a class's public methods reword their advice, unless `_advises_python` is False."""
    for name, method in _public_methods(cls).items():
        setattr(cls, name, _rewording(method, cls))
    return cls


def _public_methods(cls: type) -> dict[str, Callable[..., Any]]:
    return {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_"))
    }


@cache
def _signatures(cls: type) -> Methods:
    return {name: inspect.signature(method) for name, method in _public_methods(cls).items()}


def _rewording(method: Callable[..., Any], cls: type) -> Callable[..., Any]:
    def reword(error: DriftdeskError) -> None:
        error.args = tuple(in_python(str(part), _signatures(cls)) for part in error.args)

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
                yield with_python_actions(result, cls)

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._advises_python:
            return method(self, *args, **kwargs)
        with catching():
            result = method(self, *args, **kwargs)
        if isinstance(result, Generator):
            return yielding(result)
        return with_python_actions(result, cls)

    return wrapper
