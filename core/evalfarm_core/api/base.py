"""The base classes of the API's responses, and the pages and errors that every route shares."""

from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import ConfigDict, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from evalfarm_core.errors import EvalfarmError
from evalfarm_core.io.escape import one_line
from evalfarm_core.records import Record

T = TypeVar("T")


def _known_or_not(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, str) else validate(value)


Open = Annotated[T, WrapValidator(_known_or_not)]
"""For a `Literal` in a response: a later gate may send a word that it does not list."""


def when_set() -> Any:
    """For a field that is left out of the JSON, not null, when it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Nested(Record):
    """An object inside a response.

    Where a field has such a type, the gate may pass any object with the same attributes, such as a stored
    record. Only the fields declared here are copied, so a new stored field is private until it is declared.
    """

    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def of(cls, source: object, **fields: Any) -> Self:
        """Copy each attribute of `source` that this class has a field for. `fields` take precedence."""
        shared = {name: getattr(source, name) for name in cls.model_fields if hasattr(source, name)}
        return cls(**{**shared, **fields})


class Document(Nested):
    model_config = ConfigDict(extra="ignore")

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Ignore unknown fields at every depth, so that a client can read a later gate's response."""
        return super().model_validate(obj, **{"extra": "ignore", **options})

    @classmethod
    def received(cls, value: Any) -> Self:
        """Parse a gate's response. Only a field that is missing, or of another type, makes that fail."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            place = one_line(".".join(map(str, error.errors()[0]["loc"])))
            raise EvalfarmError(
                f'This release of evalfarm cannot read "{place}" in the gate\'s answer. '
                "Install the release that the gate runs.",
                code="release_mismatch",
            ) from None


class Page(Document, Generic[T]):
    items: list[T]
    next: str | None
    """Pass it as `cursor` for the page after this one."""


class Problem(Document):
    code: str
    message: str


class ErrorDocument(Document):
    error: Problem
