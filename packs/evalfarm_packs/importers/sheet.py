"""Makes cases of any sheet or JSON Lines file of questions. The rows need no ids, families or splits."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput
from evalfarm_core.io.text import warn
from evalfarm_core.io.validation_errors import Problems, label
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_core.records import digest_of, short
from evalfarm_packs.formats import Row, read_rows
from evalfarm_packs.formats.grid import NoHeader
from evalfarm_packs.formats.rows import name_key
from evalfarm_packs.formats.sheets import attach_images, sheet_cases
from evalfarm_packs.images import Images
from evalfarm_packs.importers.columns import USUAL_NAMES, Chosen, listed, match_columns
from evalfarm_packs.importers.fields import as_list, as_object, messages_of, reference_of, unpacked
from evalfarm_packs.importers.losses import Unusable
from evalfarm_packs.importers.rubric import with_shared
from evalfarm_packs.pack import Pack, PackBuilder
from evalfarm_packs.read import case_of

_AGREES = {"id": "answer", "description": "Gives an answer that agrees with the reference."}
_NO_CRITERIA = (
    "has nothing to be judged by. Add --rubric FILE, with a criterion a line, or give it an answer."
)
_LISTS = ("cases", "rows", "questions", "examples", "data", "items")
_OF_A_CRITERION = {"rubric", "description", "criterion_id", "check"}


@dataclass(frozen=True)
class SheetOptions:
    columns: Chosen = field(default_factory=dict)
    rubric: Sequence[str] = ()
    """Criteria for every row."""
    variables: Collection[str] = ()
    """Those of the instructions. A column of the same name fills one."""


@dataclass(frozen=True)
class Sheet:
    pack: Pack
    """Every case is in train, whatever its row says."""
    splits: dict[str, Split]
    """The split of each family whose rows name one."""
    columns: Chosen
    """The columns that gave each field."""
    unused: list[str]
    """The columns that were kept only as metadata."""
    skipped: list[str]
    """The places of the rows that have no question."""


def read_sheet(path: Path, options: SheetOptions) -> Sheet:
    problems = Problems()
    named = [name for names in options.columns.values() for name in names]
    known = [*USUAL_NAMES, *options.variables, *named]
    rows = read_rows(path, required=(), known=known, under=_LISTS, problems=problems, keep_spelling=True)
    try:
        return _Reader(str(path), options, problems, Images(path.parent)).read(rows)
    except NoHeader:
        raise BadInput(f"{path}: {_no_question(_first_row(path), options.columns)}") from None


def sheet_of(records: Iterable[Mapping[str, Any]], options: SheetOptions) -> Sheet:
    """From rows in memory, which can name no file."""
    rows = (
        Row(
            f"The rows, row {number}",
            {str(name): value for name, value in record.items() if value is not None},
        )
        for number, record in enumerate(records, start=1)
    )
    return _Reader("The rows", options, Problems(), Images(None)).read(rows)


def _first_row(path: Path) -> Sequence[str]:
    with suppress(BadInput), closing(read_rows(path, required=(), known=())) as rows:
        return next((row.header for row in rows), ())
    return ()


def _no_question(names: Sequence[str], chosen: Chosen) -> str:
    has = f" It has {listed(names)}." if names else ""
    if wanted := chosen.get("input") or chosen.get("messages"):
        return f'has no column "{label(wanted[0])}".{has} Correct --column.'
    return (
        f"it is not clear which column holds the questions.{has} "
        'Say which with --column input=NAME, or put the header "question" above them.'
    )


class _Reader:
    def __init__(self, name: str, options: SheetOptions, problems: Problems, images: Images) -> None:
        self._name, self._options, self._problems, self._images = name, options, problems, images
        self._match = lru_cache(maxsize=256)(self._match_afresh)
        self._columns: dict[str, list[str]] = {}
        self._names: dict[str, None] = {}
        self._skipped: list[str] = []
        self._splits: dict[str, Split] = {}
        self._families: dict[str, str] = {}
        self._questions = 0

    def read(self, rows: Iterator[Row]) -> Sheet:
        builder = PackBuilder(self._name, self._problems, self._images)
        for row in self._cases(rows):
            try:
                case = self._case(row)
            except Unusable as error:
                self._problems.add(row.place, error.args[0])
                continue
            if case:
                builder.add(case, row.place)
        self._require_columns()
        if self._skipped:
            others = f", as were {len(self._skipped) - 1:,} more" if len(self._skipped) > 1 else ""
            warn(f"{self._skipped[0]}: has no question, so it was left out{others}.")
        used = {name.partition(".")[0] for names in self._columns.values() for name in names}
        unused = [name for name in self._names if name.partition(".")[0] not in used]
        return Sheet(builder.finish(), self._splits, self._columns, unused, self._skipped)

    @property
    def _question_columns(self) -> list[str] | None:
        return self._columns.get("input") or self._columns.get("messages")

    def _require_columns(self) -> None:
        """Only now, since an object in JSON may leave out a field that others have."""
        if not self._names:
            self._problems.stop(self._name, "has no rows. Put a question in each row below the header.")
        if not self._questions and (empty := self._question_columns):
            raise BadInput(f"{self._name}: the column {listed(empty)} is empty. Put a question in each row.")
        if not self._questions:
            raise BadInput(f"{self._name}: {_no_question(list(self._names), self._options.columns)}")
        for column, names in self._options.columns.items():
            for name in names:
                if name_key(name) not in map(name_key, self._columns.get(column, ())):
                    has = listed(list(self._names))
                    self._problems.stop(
                        self._name, f'has no column "{label(name)}". It has {has}. Correct --column.'
                    )

    def _cases(self, rows: Iterator[Row]) -> Iterator[Row]:
        for first in rows:
            everything = chain([first], rows)
            if first.from_table:
                yield from sheet_cases(self._as_a_packs_rows(everything), self._problems)
            else:
                yield from filter(None, map(self._as_a_packs_object, everything))

    def _match_afresh(self, names: tuple[str, ...]) -> Chosen:
        self._names |= dict.fromkeys(names)
        try:
            return match_columns(names, self._options.columns, self._options.variables)
        except ValueError as error:
            self._problems.stop(self._name, str(error))

    def _fields(self, row: Row) -> tuple[dict[str, Any], list[Any]]:
        """The row's values by field, and apart from them its criteria. Other columns become metadata."""
        matched = self._match(row.header or tuple(row.values))
        fields, criteria = dict[str, Any](), list[Any]()
        for column, names in matched.items():
            for name in names:
                value = _lookup(row.values, name)
                if (value is not None or name in row.header) and name not in self._columns.setdefault(
                    column, []
                ):
                    self._columns[column].append(name)
                if value in (None, ""):
                    continue
                if column == "rubric":
                    criteria.append(value)
                else:
                    fields[column] = value
        used = {name for names in matched.values() for name in names}
        return fields | {
            f"metadata.{name}": value for name, value in row.values.items() if name not in used
        }, criteria

    def _named(self, fields: dict[str, Any]) -> bool:
        """Whether the row has a question. One that has no id is numbered, whatever lies between the rows."""
        if "input" not in fields and "messages" not in fields:
            return False
        self._questions += 1
        fields.setdefault("id", f"q{self._questions:04}")
        return True

    def _as_a_packs_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        above = None
        for row in rows:
            fields, criteria = self._fields(row)
            question = fields.get("input") or fields.get("messages")
            # A row that adds a criterion to the case above may repeat its question or leave it blank.
            has_a_case = above or ("id" in fields and self._question_columns)
            adds = criteria or _OF_A_CRITERION & fields.keys()
            continues = has_a_case and adds and question in (None, above)
            above = question or above
            if not continues and not self._named(fields):
                self._skipped.append(row.place)
                continue
            yield replace(row, values=fields | ({"rubric": criteria[0]} if criteria else {}))
            yield from (replace(row, values={"rubric": criterion}) for criterion in criteria[1:])

    def _as_a_packs_object(self, row: Row) -> Row | None:
        if isinstance(row.values.get("prompts"), list) and {"tests", "providers"} & row.values.keys():
            command = "evalfarm pack import FILE pack.yaml --from promptfoo"
            raise BadInput(
                f"{self._name} configures promptfoo, and is no sheet. Make a pack of it: {command}"
            )
        fields, criteria = self._fields(row)
        if not self._named(fields):
            self._skipped.append(row.place)
            return None
        for name in [name for name in fields if "." in name]:
            group, _, key = name.partition(".")
            known = unpacked(fields.get(group, {}))
            fields[group] = (known if isinstance(known, dict) else {group: known}) | {key: fields.pop(name)}
        items = [item for given in criteria for item in as_list(given)]
        fields["rubric"] = [
            {"id": f"c{number}"} | (item if isinstance(item, dict) else {"description": item})
            for number, item in enumerate(items, start=1)
        ]
        return Row(row.place, fields)

    def _case(self, row: Row) -> Case | None:
        values = row.values
        try:
            attach_images(values)
        except ValueError as error:
            raise Unusable(str(error)) from None
        for name in ("input", "messages"):
            if isinstance(values.get(name), list | dict) and "family" not in values:
                values["messages"] = messages_of(values.pop(name))
        if "reference" in values:
            values["reference"] = reference_of(values["reference"])
        values["rubric"] = with_shared(values["rubric"], self._options.rubric)
        if not values["rubric"]:
            if not values.get("reference"):
                raise Unusable(_NO_CRITERIA)
            values["rubric"] = [_AGREES]
        given = values.get("split")
        split = next((each for each in SPLITS if name_key(str(given)) == each), None)
        if given is not None and split is None:
            values["metadata"] = as_object(values.get("metadata"), "metadata") | {"split": given}
        named = "family" in values
        values |= {"family": values.get("family", "unnamed"), "split": "train"}
        case = case_of(row, self._problems, self._images)
        if case and not named:
            case = case.model_copy(update={"family": self._family_of(case)})
        if case and split and self._splits.setdefault(case.family, split) != split:
            raise Unusable(
                f"split: the same task or family is in {self._splits[case.family]} above. Choose one."
            )
        return case

    def _family_of(self, case: Case) -> str:
        """Its first id and a hash, since a holdout may not repeat a family's name and sheets share ids."""
        task = repr(
            [(each.role, each.content, [image.digest for image in each.images]) for each in case.messages]
        )
        content = short(digest_of(unicodedata.normalize("NFC", task).encode()))
        return self._families.setdefault(content, f"{case.id[:64]}-{content[:8]}")


def _lookup(values: Mapping[str, Any], name: str) -> Any:
    """A dotted name reaches into nested objects."""
    if name in values:
        return values[name]
    outer, _, inner = name.partition(".")
    return _lookup(values[outer], inner) if isinstance(values.get(outer), dict) else None
