"""Train from wrong labels and find them: `ProtoSemiClassifier` for scikit-learn, and functions in `api`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from protosemi_cli.estimator import ProtoSemiClassifier

__all__ = ["ProtoSemiClassifier"]


def __getattr__(name: str) -> Any:
    """Late, so that the command line starts without torch."""
    if name == "ProtoSemiClassifier":
        from protosemi_cli.estimator import ProtoSemiClassifier

        return ProtoSemiClassifier
    raise AttributeError(name)
