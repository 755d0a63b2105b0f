"""Builds click options from the config's option declarations, and parses their values."""

import re
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from msgspec import Meta

from edgetrack.runtime.options.option import OptionField, get_option_fields
from edgetrack.runtime.options.output import OutputOptions
from edgetrack.sinks.endpoint import Credentials, Endpoint
from edgetrack.sinks.schemes import parse_endpoint

# A range that extends further only rejects absurd values, and is omitted from the help.
_MAX_DISPLAYED_LIMIT = 1e6


def parse_numbers(metavar: str, number_type: type, text: str) -> tuple[Any, ...]:
    """Parses as many numbers from `text` as `metavar` names: two for "WxH" or "X,Y"."""
    tokens = re.split(r"\s*[,;xX]\s*|\s+", text.strip("()[] \t\r\n"))
    try:
        if len(tokens) == len(re.split("[,x]", metavar)):
            return tuple(map(number_type, tokens))
    except ValueError:
        pass
    raise click.BadParameter(f"'{text}' is not {metavar}")


def parse_box(text: str) -> tuple[float, ...]:
    return parse_numbers("X,Y,W,H", float, text)


def parse_point(text: str) -> tuple[float, ...]:
    return parse_numbers("X,Y", float, text)


def parse_endpoint_argument(url: str) -> Endpoint:
    """Parses a sink's URL. An invalid one is a usage error."""
    try:
        return parse_endpoint(url)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def create_option(key: str, field: OptionField) -> click.Option:
    """Returns the flag for the config key `key`. It has no default: the config supplies that."""
    name = key.replace("_", "-")
    value_type, limits = _unwrap_type(field.type)
    help_text = _format_help(field, limits)
    if value_type is bool:
        flag = f"--{name}" if field.default is False else f"--{name}/--no-{name}"
        return click.Option([flag], is_flag=True, help=help_text)
    parser, callback = _select_parser(field, value_type)
    return click.Option(
        [f"--{name}"],
        type=parser,
        callback=callback,
        metavar=field.option.metavar,
        multiple=_is_repeatable(field),
        help=help_text,
    )


def create_credential_options(keys: Iterable[str] = Credentials._fields) -> list[click.Parameter]:
    """Returns the flags for `keys`, which are fields of `Credentials`."""
    fields = get_option_fields(OutputOptions)
    return [create_option(key, fields[key]) for key in keys]


def _is_repeatable(field: OptionField) -> bool:
    return field.is_list and field.option.separator is None


def _unwrap_type(annotation: Any) -> tuple[Any, Meta | None]:
    """Returns the type without `Annotated` and `| None`, and its limits."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin not in (Annotated, Union, UnionType):
        return annotation, None
    value_type, limits = _unwrap_type(arguments[0])
    return value_type, next((item for item in arguments if isinstance(item, Meta)), limits)


def _select_parser(field: OptionField, value_type: Any) -> tuple[Any, Callable[..., Any] | None]:
    """Returns click's `type` and `callback` for a value that is not a boolean."""
    option, arguments = field.option, get_args(value_type)
    if option.choices:
        return click.Choice(option.choices, case_sensitive=False), None
    if get_origin(value_type) is Literal:
        values = {str(value): value for value in arguments}
        return click.Choice(list(values)), lambda _context, _parameter, text: values.get(text)
    if field.is_list:
        return (str if option.separator is None else option.split_list), None
    if get_origin(value_type) is tuple:
        number_type, metavar = _unwrap_type(arguments[0])[0], option.metavar or ""
        return lambda text: parse_numbers(metavar, number_type, text), None
    return value_type, None


def _format_help(field: OptionField, limits: Meta | None) -> str:
    notes = []
    default = field.option.default_text or field.default
    if isinstance(default, str | int | float) and default is not False:
        default = "on" if default is True else default
        notes.append(f"default: {default if isinstance(default, str) else format(default, 'g')}")
    if limits and limits.ge is not None and limits.le and limits.le <= _MAX_DISPLAYED_LIMIT:
        notes.append(f"{limits.ge:g} to {limits.le:g}")
    if _is_repeatable(field):
        notes.append("repeatable")
    return f"{field.option.help}  [{'; '.join(notes)}]" if notes else field.option.help
