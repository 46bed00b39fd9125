"""A command is made from its flags, and passes them on as the keywords of a function."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from typer import Argument, Context, Option, Typer

from tilepass.cli import options, paths
from tilepass.cli.options import EVERY_BUILD, JSON, Model, Package, Shape, Words
from tilepass.cli.output import present, progress
from tilepass.recipes import Flag, Recipe, Sizes

Verb = Callable[..., None]
# The kinds that tilepass reads itself: each with the type that Typer parses, and its reader.
_KINDS: dict[Any, tuple[Any, Callable[[Any, Any], Any]]] = {
    Model: (Path, lambda context, typed: paths.a_model(context.info_name, typed)),
    list[Model]: (list[Path], lambda context, typed: [_KINDS[Model][1](context, p) for p in typed]),
    Package: (Path, lambda _, typed: paths.a_package(typed)),
    list[Shape]: (list[str], lambda _, typed: options.parse_shapes(typed) or None),
    Words: (list[str], lambda context, typed: Words(typed, typed == context.obj)),
}
VERBS = Typer()


def verb(*flags: Flag, name: str = "", has_json: bool = True) -> Callable[[Verb], None]:
    """Makes a function a verb of tilepass. It gets the flags that have a value, as keywords."""
    flags = (*flags, JSON) if has_json else flags
    return lambda function: _add(VERBS, name or function.__name__, function, flags)


def shown(
    function: str | Callable[..., Any], /, json: bool, for_pasting: bool = False, **keywords: Any
) -> Any:
    """Calls ``function``, which is imported only now if it is named, and prints its document."""
    with progress():
        done = (resolve_name(function) if isinstance(function, str) else function)(**keywords)
    document = getattr(done, "summary", done)
    present(document, json, for_pasting)
    return document


def app_of(recipe: Recipe) -> Typer:
    def calling(function: str) -> Verb:
        return lambda **given: shown(function, **given)

    app = Typer(no_args_is_help=True, rich_markup_mode=None, help=recipe.help)
    for command in recipe.commands:
        name = command.function.rpartition(":")[2]
        flags = (*(EVERY_BUILD if name == "build" else ()), *command.flags, JSON)
        _add(app, name, calling(command.function), flags, command.help)
    return app


def _add(
    app: Typer, name: str, function: Verb, flags: Sequence[Flag], help: str | None = None
) -> None:
    def command(context: Context, **typed: Any) -> None:
        read = {flag.keyword: _read(flag, typed[flag.keyword], context) for flag in flags}
        function(**{keyword: value for keyword, value in read.items() if value not in (None, [])})

    # Typer finds a command's flags in its signature and its annotations.
    parameters = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=Context)]
    parameters += map(_parameter, flags)
    vars(command)["__signature__"] = Signature(parameters)
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    app.command(name, help=help or function.__doc__)(command)


def _read(flag: Flag, typed: Any, context: Context) -> Any:
    if flag.usage.startswith("--no-"):
        return not typed
    if flag.kind is Sizes:
        return options.parse_sizes(flag.usage.split()[0], typed)
    return _KINDS[flag.kind][1](context, typed) if flag.kind in _KINDS else typed


def _parameter(flag: Flag) -> Parameter:
    kind = str if flag.kind is Sizes else _KINDS.get(flag.kind, [flag.kind])[0]
    default = bool(flag.default) if kind is bool else flag.default
    if flag.usage.startswith("-"):
        names = [word for word in flag.usage.split() if word.startswith("-")]
        metavar = next((word for word in flag.usage.split() if word not in names), None)
        made = Option(default, *names, metavar=metavar, help=flag.help)
    else:
        default = None if flag.usage.startswith("[") else options.REQUIRED
        made = Argument(default, metavar=flag.usage.strip("[]"), help=flag.help)
    return Parameter(flag.keyword, Parameter.KEYWORD_ONLY, annotation=kind, default=made)
