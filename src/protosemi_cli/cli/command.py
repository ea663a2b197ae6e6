"""Turns a function into a command: shared options in, one result or one error out."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from protosemi_cli.errors import ProtosemiError, is_out_of_memory

if TYPE_CHECKING:
    from protosemi_cli.stages.request import Request

Result = dict[str, Any]
INTERRUPTED = 130


def command(app: typer.Typer, shared: Mapping[str, Any], name: str | None = None) -> Callable[[Callable], None]:
    """The function takes the shared options as one dict, and then its own parameters."""

    def register(function: Callable[..., Result]) -> None:
        title = name or function.__name__

        def invoke(**values: Any) -> None:
            options = {key: values.pop(key) for key in shared}
            as_json = options.pop("as_json")
            result = _guarded(lambda: function(options, **values))
            if as_json:
                _print_json(result)
            else:
                from protosemi_cli.cli.output import show

                show(title, result)

        own = list(inspect.signature(function).parameters.values())[1:]
        added = [
            inspect.Parameter(
                key, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=False if kind.__origin__ is bool else None
            )
            for key, kind in shared.items()
        ]
        invoke.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        app.command(title, help=inspect.getdoc(function))(invoke)

    return register


def request_from(options: Mapping[str, Any], default_run: str = "runs/default") -> "Request":
    from protosemi_cli.parsing import absolute_paths, parse_yaml, read_yaml, setting_name
    from protosemi_cli.stages.request import Request

    given = {key: value for key, value in options.items() if value is not None and value is not False and value != []}
    fields: dict[str, Any] = {"run": Path(default_run)}
    fields |= {key: given.pop(key) for key in ("run", "origin", "decisions", "device", "force") if key in given}
    from_file = read_yaml(given.pop("config")) if "config" in given else {}
    assigned = {}
    for assignment in given.pop("assignments", ()):
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ProtosemiError(f"--set takes KEY=VALUE, not {assignment!r}.")
        assigned[setting_name(key)] = parse_yaml(value, f"--set {key}")
    settings = from_file | absolute_paths(assigned | given, Path.cwd())
    return Request(**fields, settings=settings)


def _guarded(work: Callable[[], Result]) -> Result:
    try:
        return work()
    except KeyboardInterrupt:
        message, code = "Interrupted. The same command goes on from the last saved epoch.", INTERRUPTED
    except ProtosemiError as error:
        message, code = f"Error: {error}", error.exit_code
    except OSError as error:
        message, code = f"Error: {error.filename or 'A file'}: {error.strerror or error}.", 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        message, code = "Error: Out of memory. Try a smaller --image-size, --limit or --set batch_size=N.", 1
    from protosemi_cli.progress import printable

    print(printable(message), file=sys.stderr)
    raise typer.Exit(code)


def _print_json(result: Result) -> None:
    from protosemi_cli import ranks

    for values in (result, result.get("report", {})):
        for key in ("tables", "account"):  # They repeat the figures as text for people.
            values.pop(key, None)
    if ranks.IS_LEADER:
        print(json.dumps(result))
