"""The base class of settings, their value types, and the formatting of validation errors."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapValidator
from pydantic_core import PydanticCustomError

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.overrides import format_override


def with_error_message(description: str) -> WrapValidator:
    """Build a validator that reports any validation failure as "KEY must be `description`"."""

    def validate_with_message(value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise PydanticCustomError("must_be", "must be {kind}", {"kind": description}) from None

    return WrapValidator(validate_with_message)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("true and false are not numbers")
    return value


def _convert_to_text(value: Any) -> Any:
    """Convert paths and numbers to `str`."""
    return str(value) if isinstance(value, os.PathLike | int | float) else value


def _convert_to_list(value: Any) -> Any:
    """Convert an iterable to a list, and wrap a scalar in one."""
    is_sequence = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if is_sequence else [value]


def _remove_duplicates(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Number = Annotated[
    float, Field(allow_inf_nan=False), BeforeValidator(_reject_boolean), with_error_message("a number")
]
Count = Annotated[Integer, Field(ge=1), with_error_message("an integer of at least 1")]
Natural = Annotated[Integer, Field(ge=0), with_error_message("an integer of at least 0")]
Positive = Annotated[Number, Field(gt=0), with_error_message("a number above 0")]
NonNegative = Annotated[Number, Field(ge=0), with_error_message("a non-negative number")]
Proportion = Annotated[Number, Field(ge=0, lt=1), with_error_message("a number from 0 to below 1")]
Flag = Annotated[bool, with_error_message("true or false")]
Text = Annotated[
    str, Field(pattern=r"\S"), BeforeValidator(_convert_to_text), with_error_message("one name or value")
]
Names = Annotated[
    list[Text],
    BeforeValidator(_convert_to_list),
    AfterValidator(_remove_duplicates),
    with_error_message("a list of names, such as [a,b]"),
]
Counts = Annotated[
    list[Count],
    Field(min_length=1),
    BeforeValidator(_convert_to_list),
    with_error_message("a list of positive integers"),
]
Numbers = Annotated[
    list[NonNegative], BeforeValidator(_convert_to_list), with_error_message("a list of non-negative numbers")
]


def build_unknown_setting_error(name: str, valid_names: Iterable[str], prefix: str = "") -> MdjlError:
    """Build the error for the key `name`, which is not in `valid_names` of the section `prefix`."""
    section = prefix.rpartition(": ")[2]  # without the name of any YAML file
    formatted_names = ", ".join(section + key for key in valid_names) or "none"
    return MdjlError(f"There is no setting {prefix}{name}. Choose from: {formatted_names}.")


def validate_value(value: Any, kind: Any, name: str = "") -> Any:
    """Validate `value` and convert it to the type `kind`.

    Args:
        value: the raw user input.
        kind: any type that pydantic supports, such as `Count` or a subclass of `Settings`.
        name: the setting's dotted name, for the error message.

    Raises:
        MdjlError: with a one-line description of the first validation error.
    """
    try:
        return _get_type_adapter(kind).validate_python(value)
    except ValidationError as errors:
        raise _convert_validation_error(errors.errors()[0], name) from None


@cache
def _get_type_adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def _convert_validation_error(error: Any, name: str) -> MdjlError:
    key = ".".join(str(part) for part in (name, *error["loc"]) if part != "")
    if error["type"] == "unknown_setting":
        return build_unknown_setting_error(
            error["ctx"]["name"], error["ctx"]["valid_names"], f"{key}." if key else ""
        )
    if error["type"] == "missing":
        return MdjlError(f"Missing required setting {key}=...; --help lists the settings.")
    if error["type"] in ("model_type", "dict_type"):
        return MdjlError(f"{key} holds several settings. Set them individually, as {key}.NAME=VALUE.")
    requirement = error["msg"].replace("Input should be", "must be").replace("'", "")
    section, *fields = key.split(".")
    setting = f"dataset.{fields[0]}" if section == "dataset" and fields and fields[0] != "path" else None
    return MdjlError(f"{key} {requirement}, not {format_override(error['input'])}.", setting=setting)


class Settings(pydantic.BaseModel):
    """A section of settings. Each field has a type, a default, and the description that `--help` shows.

    A constraint on several fields is a `model_validator` that raises `MdjlError`.
    """

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    @classmethod
    def from_values(cls, values: Mapping[str, Any], name: str = "") -> Self:
        """Validate `values`, the section with the dotted `name`; raise `MdjlError` for the first invalid
        one.
        """
        return validate_value(values, cls, name)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                context = {"name": key, "valid_names": list(cls.model_fields)}
                raise PydanticCustomError("unknown_setting", "is not a setting", context)
        return values


def build_union_validator(name: str, kinds: Mapping[str, type[Settings]]) -> BeforeValidator:
    """Build a validator for the field `name` that selects from `kinds` by `kind` (default: the first)."""

    def validate_section(values: Any) -> Settings:
        if isinstance(values, Settings):
            return values
        kind = values.get("kind") if isinstance(values, Mapping) else None
        if kind is not None and kind not in list(kinds):
            raise MdjlError(f"{name}.kind must be one of {', '.join(kinds)}, not {format_override(kind)}.")
        return validate_value(values, kinds[kind or next(iter(kinds))], name)

    return BeforeValidator(validate_section)
