"""Errors that name a caller's arguments, and not the command line's flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from protosemi_cli.errors import ProtosemiError

FLAG = re.compile(
    r"(?<![\w-])--(?:set (?P<setting>\w+)|(?P<flag>[a-z-]+))"
    r"(?:=(?P<value>[^\s,.]+)| (?P<choice>merge|keep|pretrained|cpu)\b)?"
)
FLAG_NAMES = {"blank-label": "blank_labels", "label-column": "label_columns", "run": "folder"}


@contextmanager
def errors_in_callers_terms() -> Iterator[None]:
    """`--label-case merge` becomes `label_case="merge"`."""

    def keyword(match: re.Match) -> str:
        name, value = match["setting"] or match["flag"], match["value"] or match["choice"]
        name = FLAG_NAMES.get(name, name.replace("-", "_"))
        value = repr([value]) if name == "blank_labels" and value else value and repr(value)
        return f"{name}={value}" if value else name

    try:
        yield
    except ProtosemiError as error:
        raise type(error)(FLAG.sub(keyword, str(error))) from None
