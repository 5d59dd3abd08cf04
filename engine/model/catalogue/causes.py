"""Declaring causes and remarks, and turning them into a finding's words.

A cause is a function from typed values to `Words`. Calling it only records its name and its values,
as the ledger stores them, so its name and its parameters are part of the stored format. A remark is
the same for something that is learned later, and that changes the words of any cause.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from inspect import signature, unwrap
from typing import Any, Concatenate, ParamSpec

from pydantic import ValidationError, validate_call
from pydantic_core import to_jsonable_python

from driftdesk.engine.model.catalogue.older import words_from_text
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.report import SENTENCES, Explanation, Finding, Severity

P = ParamSpec("P")


def cause(wording: Callable[P, Words]) -> Callable[P, Explanation]:
    """Declare a cause, whose values are the function's parameters."""

    @wraps(wording)
    def explain(*args: P.args, **kwargs: P.kwargs) -> Explanation:
        return Explanation(cause=_name(wording), values=_values(wording, *args, **kwargs))

    return explain


def remark(
    rewording: Callable[Concatenate[Words, P], Words],
) -> Callable[Concatenate[Finding, P], Finding]:
    """Declare a remark. Making it again on the same finding only replaces its values."""

    @wraps(rewording)
    def add(found: Finding, /, *args: P.args, **kwargs: P.kwargs) -> Finding:
        if explanation := found.explanation:
            values = _values(rewording, None, *args, **kwargs)
            del values["words"]
            explanation = explanation.but(remarks=explanation.remarks | {_name(rewording): values})
            # Another release may have stored a cause that this one does not know.
            with suppress(ImportError, AttributeError, ValidationError):
                return found.but(explanation=explanation, **_sentences(words_for(explanation)))
        return found.but(**_sentences(rewording(words_from_text(found), *args, **kwargs)))

    return add


def finding(explanation: Explanation, kind: str, severity: Severity, **details: Any) -> Finding:
    """Make a finding in the words of its cause. `details` are its other fields."""
    sentences = _sentences(words_for(explanation))
    return Finding(kind=kind, severity=severity, explanation=explanation, **sentences, **details)


def with_advice(found: Finding, reword: Callable[[str], str]) -> Finding:
    """Put a finding's next step in the terms of another interface than the command line."""
    return found.but(action=found.action and reword(found.action))


def words_for(explanation: Explanation) -> Words:
    """Word the cause, and then apply its remarks in the order in which they were made."""
    words = _wording(explanation.cause)(**explanation.values)
    for name, values in explanation.remarks.items():
        words = _wording(name)(words, **values)
    return words


def _sentences(words: Words) -> dict[str, Any]:
    return {name: getattr(words, name) for name in SENTENCES}


def _name(wording: Callable[..., Words]) -> str:
    """Return the stored name of a cause or a remark, such as `files.cut_off`."""
    return f"{wording.__module__.rpartition('.')[2]}.{wording.__name__}"


def _values(wording: Callable[..., Words], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the arguments by name, as JSON values. numpy's scalars become Python's."""
    arguments = signature(wording).bind(*args, **kwargs).arguments
    return dict(to_jsonable_python(arguments, fallback=lambda scalar: scalar.item()))


@cache
def _wording(name: str) -> Callable[..., Words]:
    """Return the function with this stored name, made to read its typed values from JSON."""
    family, _, function = name.partition(".")
    declared = getattr(import_module(f"{__package__}.{family}"), function)
    validating: Callable[..., Words] = validate_call(unwrap(declared))
    return validating
