"""The annotation that makes a config field a command-line flag, and common field types."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

Text = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
PathResolver = Callable[[Any], Any]


class Option:
    """Describes a config field's flag. The flag's type, limits and default come from the field.

    Args:
        help: The text in `--help`.
        metavar: The value's placeholder. For a fixed-length tuple it names each number: "WxH".
        default_text: Shown as the default, where the field's own default is None or empty.
        is_path: A relative path in a config file is resolved against the file's directory.
        separator: A list is given as one string with this separator, not by repeating the flag.
        choices: The flag's case-insensitive values, where the type is not a `Literal`.
        overrides: A key of the config file that is dropped if this flag is given.
        implies: A boolean key that defaults to true if this option is given.
        convert: Rewrites the config file's value, given it and a function that resolves a path.
    """

    def __init__(
        self,
        help: str,
        metavar: str | None = None,
        *,
        default_text: str | None = None,
        is_path: bool = False,
        separator: str | None = None,
        choices: tuple[str, ...] = (),
        overrides: str | None = None,
        implies: str | None = None,
        convert: Callable[[Any, PathResolver], Any] | None = None,
    ) -> None:
        self.help, self.metavar, self.default_text = help, metavar, default_text
        self.is_path, self.separator, self.choices = is_path, separator, choices
        self.overrides, self.implies, self.convert = overrides, implies, convert

    def split_list(self, text: str) -> tuple[str, ...]:
        """Returns the items of a list that is given as one string."""
        if self.separator is None:
            return (text,)
        return tuple(item.strip() for item in text.split(self.separator) if item.strip())


class OptionField(NamedTuple):
    """A declared option, with its field's type, its default and its section of `--help`."""

    option: Option
    type: Any
    default: Any
    section: str

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)


def get_option_fields(options_class: Any) -> dict[str, OptionField]:
    """Returns the options that `options_class` and its bases declare, by config key."""
    defaults = dict(
        zip(
            reversed(options_class.__struct_fields__),
            reversed(options_class.__struct_defaults__),
            strict=False,
        )
    )
    return {
        key: OptionField(metadata, annotation, defaults.get(key), base.section)
        for base in reversed(options_class.__mro__)
        if "section" in vars(base)
        for key, annotation in base.__annotations__.items()
        for metadata in getattr(annotation, "__metadata__", ())
        if isinstance(metadata, Option)
    }
