"""The many names of a data set's training, test and validation parts."""

import re

ROLES = {
    "train": re.compile(r"(train(ing)?|trn|trainval)(set|data|images)?"),
    "test": re.compile(r"(test(ing)?|tst)(set|data|images)?"),
    "val": re.compile(r"(val(id(ation|ate)?)?|dev(el(opment)?)?|eval(uation)?|holdout|heldout)(set|data|images)?"),
}


def role_of(name: str) -> str | None:
    """`train`, `test` or `val`, for names such as `Training`, `noisy_train`, `val2017` and `PublicTest`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    return next((role for role, pattern in ROLES.items() if any(map(pattern.fullmatch, words))), None)
