"""The commands of each recipe, made from its entry."""

from inspect import Parameter
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Argument, Option, Typer

from tilepass.cli import options, packages
from tilepass.cli.output import present, progress
from tilepass.recipes import Command, Flag, Recipe, Sizes


def app_of(recipe: Recipe) -> Typer:
    app = Typer(no_args_is_help=True, rich_markup_mode=None, help=recipe.help)
    for command in recipe.commands:
        name = command.function.rpartition(":")[2]
        app.command(name, help=command.help)(_verb(command, is_build=name == "build"))
    return app


def _verb(command: Command, is_build: bool) -> packages.Verb:
    def verb(json: bool, arguments: dict[str, Any] | None = None, **given: Any) -> None:
        given = {keyword: value for keyword, value in given.items() if value is not None}
        for flag in command.flags:
            if flag.kind is Sizes:
                given[flag.keyword] = packages.frames(
                    flag.usage.split()[0], given.get(flag.keyword)
                )
        with progress():
            document = resolve_name(command.function)(**given, **arguments or {})
        present(document, json)

    own = [*map(_parameter, command.flags), _keyword("json", options.Json, False)]
    if not is_build:
        return packages.with_parameters(verb, own)
    shared = [_keyword("output", packages.Destination), _keyword("arguments", dict)]
    verb_with_own = packages.with_parameters(verb, shared + own)
    return packages.with_build_flags()(verb_with_own)


def _parameter(flag: Flag) -> Parameter:
    names = [word for word in flag.usage.split() if word.startswith("-")]
    metavar = next((word for word in flag.usage.split() if word not in names), None)
    kind = str if flag.kind is Sizes else flag.kind
    if not names:
        return _keyword(flag.keyword, Annotated[kind, Argument(metavar=metavar, help=flag.help)])
    option = Option(*names, metavar=metavar, help=flag.help)
    return _keyword(flag.keyword, Annotated[kind, option], flag.default)


def _keyword(name: str, annotation: Any, default: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
