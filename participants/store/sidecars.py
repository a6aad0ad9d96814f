"""The sidecar of each kind of run, and the migration of format 1."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, ClassVar, Literal

from ...core.errors import UserError
from ...core.files import hash_record, make_slug
from ...core.json_records import RESTORE_HINT, read_fields, validate_record
from ..response_table import HUMAN_SOURCE

IMPORT_DIRECTORY = Path("participants", "_imported")


@dataclass(frozen=True, kw_only=True)
class BaseSidecar:
    """The fields that all sidecars share. Field names are the keys of the JSON file."""

    FORMAT: ClassVar[int] = 2

    task: str
    observer: str = "human"
    source: str = HUMAN_SOURCE
    method: str | None = None  # how the rows were generated, unless they are from participants
    bank: str | None = None  # its name; in format 1 that is always the task's
    bank_hash: str | None = None
    design: dict[str, Any] | None = None
    versions: dict[str, str] | None = None
    sha256: str | None = None  # of the table; None while a session writes it, or after a crash


@dataclass(frozen=True)
class TrialOrder:
    """The ordered trial ids of each practice round that may be needed, and of the test."""

    practice: list[list[str]]
    test: list[str]
    feedback_withheld: bool = False  # practice had no feedback, because it showed items of the test


@dataclass(frozen=True, kw_only=True)
class SessionSidecar(BaseSidecar):
    """The sidecar of a run that a session recorded."""

    kind: Literal["session"] = "session"
    participant: str
    registered: str | None = None  # the registration time, which distinguishes two participants with one id
    pilot: bool
    group: str | None = None  # as it was at the time; participant.json has any correction
    session: str | None = None
    variant: str | None = None
    form: str | None = None
    forms: int | None = None  # that the bank was split into
    variants: list[str] | None = None  # all variants of the task in this session and group, when the run began
    code_hashes: dict[str, str] | None = None  # SHA-256 by source file of a custom task; None if bundled or unrecorded
    started: str
    rig: dict[str, Any]
    seed: int
    protocol: dict[str, Any]
    keys: dict[str, str]
    planned_trials: int
    plan: TrialOrder
    resumed: list[dict[str, Any]] | None = None
    ended: str | None = None
    finished: str | None = None

    @property
    def id(self) -> str:
        return hash_record([self.participant, self.task, self.started])[:12]

    @property
    def relative_path(self) -> Path:
        file_name = "_".join(filter(None, [self.session, self.variant, self.task, "run1.csv"]))
        return Path("participants", self.participant, file_name)


@dataclass(frozen=True, kw_only=True)
class ModelSidecar(BaseSidecar):
    """The sidecar of a model's responses, or of observers simulated from them."""

    kind: Literal["model"] = "model"
    origin: str | None = None  # a hash of a user's model's path, which distinguishes two models with one name
    answers_hash: str | None = None
    seed: int | None = None

    @property
    def relative_path(self) -> Path:
        suffix = "_simulated" if self.observer == "simulated" else ""
        return Path("models", make_slug(self.source), f"{self.bank or self.task}{suffix}.csv")


@dataclass(frozen=True)
class SourceFile:
    """The file that a table was imported from."""

    name: str  # cleared when a participant in the file withdraws, because it may contain their name
    sha256: str
    name_hash: str

    @classmethod
    def from_name(cls, name: str, sha256: str) -> SourceFile:
        return cls(name, sha256, hash_record(name.casefold())[:16])


@dataclass(frozen=True, kw_only=True)
class ImportSidecar(BaseSidecar):
    """The sidecar of one task's trials from one file. Only a withdrawal changes the rows stored under an `id`."""

    kind: Literal["import"] = "import"
    id: str
    input: SourceFile
    layout: dict[str, Any] | None = None  # the column mapping; None for a format that needs none
    set: dict[str, str] = field(default_factory=dict)
    prefix: str = ""
    unnamed_run: str | None = None  # the value of `run` in rows for which the file gave none
    factors: list[str] = field(default_factory=list)
    unused_factors: list[str] = field(default_factory=list)  # omitted columns that partition the trials
    beside: list[str] | None = None  # same-participant runs that it was checked against; None in format 1
    replaces: list[str] = field(default_factory=list)  # ids of all the imports that it supersedes, transitively
    renamed: dict[str, str] | None = None  # in `set-aside/` only: the participant ids that its successor changed
    original_ids: dict[str, str] | None = None  # by stored id, the id at import, where `merge` renamed a participant

    def get_identity_keys(self, participant_id: str) -> list[str]:
        """Return keys for this import's participant `participant_id`, which are equal in every copy of the study."""
        original_id = (self.original_ids or {}).get(participant_id, participant_id)
        return [hash_record(["import", import_id, original_id])[:16] for import_id in (self.id, *self.replaces)]

    @property
    def relative_path(self) -> Path:
        stem = re.sub(r"[^A-Za-z0-9-]+", "-", PurePath(self.input.name).stem)[:40]
        return IMPORT_DIRECTORY / f"{self.task}_{stem}_{self.id}.csv"


Sidecar = SessionSidecar | ModelSidecar | ImportSidecar
SIDECAR_TYPES: dict[str, type[Sidecar]] = {"session": SessionSidecar, "model": ModelSidecar, "import": ImportSidecar}


def read_sidecar(path: Path) -> Sidecar:
    """Return the sidecar at `path`, in any format. Raise `UserError` if it is damaged or from a newer release."""
    fields = read_fields(path, BaseSidecar.FORMAT)
    try:
        if fields["format"] == 1:
            fields = _migrate_format_1(fields)
        sidecar_type = SIDECAR_TYPES[fields["kind"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged: it lacks {error}. {RESTORE_HINT}") from None
    sidecar: Sidecar = validate_record(sidecar_type, fields, path)
    return sidecar


def _migrate_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Return format 1 `fields` as format 2. The kind is inferred, and an import's id is the hash of its sidecar."""
    if fields["observer"] in ("model", "simulated"):
        return fields | {"kind": "model"}
    if "layout" not in fields:
        return fields | {"kind": "session"}
    source = SourceFile.from_name(fields["input"]["name"], fields["input"]["sha256"])
    has_run_column = "run" in {**(fields["layout"] or {}).get("columns", {}), **fields["set"]}
    return fields | {
        "kind": "import",
        "id": hash_record({name: value for name, value in fields.items() if name != "format"})[:12],
        "input": source,
        "unnamed_run": None if has_run_column else PurePath(source.name).stem,
    }
