"""Random sequences of commands on two computers, against a model of what each copy of the study should hold.

After each step a copy holds exactly the expected rows, or the command stopped and changed nothing.
"""

import itertools
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError
from cubeturn.participants.store.scan import recover_and_scan_store

SETTINGS = {"tasks": ["towers", "rotation"], "session": {"demographics": ["age"]}}
KILL_PROBABILITY = 0.3
MAX_KILL_STEP = 14  # file changes before the process dies
RUN_LENGTH = 40
ROUND_COUNT = 3  # per sequence; a round runs every kind of step once, in random order
MIN_SEQUENCE_COUNT = 2
MAX_SEQUENCE_COUNT = 8


class Trial(NamedTuple):
    participant: str  # the id in the source file
    angle: int
    pair: str
    correct: bool
    rt: float | None


@dataclass(frozen=True, eq=False)
class Participant:
    """One human, whose id may differ between the computers."""

    is_registered: bool = False
    has_mistyped_id: bool = False  # A correction may change the id. The participant is in one file, without metadata.


@dataclass(frozen=True, eq=False)
class SourceFile:
    path: Path  # Every source file is named data.csv.
    session: str
    has_rts: bool
    may_diverge: bool  # Both computers may correct it, but only its values.


@dataclass(frozen=True)
class Version:
    """A value, and the ids of the edits that led to it."""

    value: object
    edits: frozenset


@dataclass
class Computer:
    """A copy of the study, and its model."""

    study: Path
    ids: dict = field(default_factory=dict)  # by Participant
    withdrawn: set = field(default_factory=set)
    # By SourceFile, a list of (Participant, Trial); by (Participant, "run" | "age" | "score"), RTs or a string.
    versions: dict = field(default_factory=dict)

    def copy(self):
        return Computer(self.study, dict(self.ids), set(self.withdrawn), dict(self.versions))

    def get_id(self, participant, trial):
        return trial.participant if participant.has_mistyped_id else self.ids[participant]

    def list_files(self):
        return [key for key in self.versions if isinstance(key, SourceFile) and self.list_rows(key)]

    def list_rows(self, file):
        return [row for row in self.versions[file].value if row[0] not in self.withdrawn]

    def list_participants(self):
        """Return the current id of each participant who has not withdrawn."""
        ids = {key: name for key, name in self.ids.items() if key.is_registered and key not in self.withdrawn}
        return ids | {row[0]: self.get_id(*row) for file in self.list_files() for row in self.list_rows(file)}

    def compute_expected_state(self):
        state = defaultdict(list)
        for file in self.list_files():
            for participant, trial in self.list_rows(file):
                state[self.get_id(participant, trial), "rotation", file.session].append(trial[1:])
        for participant, name in self.list_participants().items():
            for kind in ("run", "age", "score"):
                if version := self.versions.get((participant, kind)):
                    state[name, kind] = version.value
        return dict(state)


class StoreStateMachine:
    """Each step draws its choices from `rng`, among whatever the computers hold."""

    def __init__(self, fixtures, outcomes, directory, seed):
        self.fixtures = fixtures
        self.outcomes = outcomes
        self.directory = directory
        self.rng = np.random.default_rng(seed)
        self.computers = [Computer(shutil.copytree(fixtures.template, directory / name)) for name in "AB"]
        self.serial_numbers = itertools.count(1)

    def run_sequence(self):
        """Give both computers shared data, then run `ROUND_COUNT` rounds and check the state after each step."""
        steps = [
            self.import_new_file,
            self.import_retest,
            self.import_duplicate,
            self.extend_file,
            self.replace_file,
            self.record_session,
            self.correct_age,
            self.correct_age_on_both_computers,
            self.import_metadata,
            self.withdraw_participant,
            self.merge_other_computer,
            self.merge_both_ways,
        ]
        sequence = [self.import_new_file, self.import_new_file, self.record_session, self.merge_both_ways]
        for _ in range(ROUND_COUNT):
            sequence += [steps[index] for index in self.rng.permutation(len(steps))]
        for run_step in sequence:
            run_step(self.choose(self.computers))
            self.assert_expected_state()

    def choose(self, values):
        values = list(values)
        return values[self.rng.integers(len(values))] if values else None

    def read_state(self, study):
        store = recover_and_scan_store(study, self.fixtures.columns).check_integrity()
        state = defaultdict(list)
        for run in store.runs:
            for name, task, session, *values in run.iter_rows(["participant", "task", "session", *Trial._fields[1:]]):
                if task == "towers":
                    state[name, "run"].append(values[-1])
                else:
                    state[name, task, session or ""].append(tuple(values))
        for participant in store.participants:
            if participant.demographics:
                state[participant.id, "age"] = participant.demographics["age"]
        return dict(state) | {(name, "score"): row["score"] for name, row in store.metadata.people.items()}

    def run_command(self, computer, expected, command, **options):
        """Run `command`, which must turn `computer` into `expected`. A killed command does all or nothing."""
        if self.rng.random() < KILL_PROBABILITY:
            with self.fixtures.kill_after(self.rng.integers(MAX_KILL_STEP)):
                command(**options)
            state = self.read_state(computer.study)
            assert state in (computer.compute_expected_state(), expected.compute_expected_state())
            self.outcomes["killed"] += state != expected.compute_expected_state()
        command(**options)
        vars(computer).update(vars(expected))

    def try_command(self, computer, expected, command, **options):
        """Like `run_command`, but return the message of a `UserError`, which must change nothing; or else ""."""
        files = self.fixtures.read_files(computer.study)
        try:
            self.run_command(computer, expected, command, **options)
        except UserError as error:
            assert self.fixtures.read_files(computer.study) == files
            return str(error)
        return ""

    def edit(self, computer, key, value):
        """Return a copy of the model with a new version of `key`."""
        expected = computer.copy()
        edits = computer.versions[key].edits if key in computer.versions else frozenset()
        expected.versions[key] = Version(value, edits | {next(self.serial_numbers)})
        return expected

    def create_id(self, computer, participant):
        """Both computers count from 001, so their ids collide."""
        used_ids = {status.participant for status in cubeturn.status(computer.study)} | set(computer.ids.values())
        name = next(name for number in itertools.count(1) if (name := f"{number:03d}") not in used_ids)
        computer.ids[participant] = f"T{next(self.serial_numbers)}" if participant.has_mistyped_id else name
        return computer.ids[participant]

    def create_rts(self, count):
        """Return RTs on a 60 Hz grid, so that many are equal by chance."""
        return (self.rng.integers(40, 90, count) / 60).round(3).tolist()

    def create_rows(self, participant, name, file, count):
        angles = self.rng.choice([0, 120], count).tolist()
        pairs = self.rng.choice(["same", "mirror"], count).tolist()
        correct = (self.rng.random(count) < 0.7).tolist()
        rts = self.create_rts(count) if file.has_rts else [None] * count
        return [(participant, Trial(name, *values)) for values in zip(angles, pairs, correct, rts, strict=True)]

    def create_participant_rows(self, computer, file):
        participant = Participant(has_mistyped_id=not file.may_diverge and self.rng.random() < 0.4)
        trial_count = self.rng.integers(8, 30) if file.has_rts else 64
        return self.create_rows(participant, self.create_id(computer, participant), file, trial_count)

    def create_file(self, session):
        path = self.directory / f"source-{next(self.serial_numbers)}" / "data.csv"
        return SourceFile(path, session, has_rts=self.rng.random() < 0.65, may_diverge=self.rng.random() < 0.3)

    def prepare_import(self, computer, file, rows):
        """Write `rows` to `file`, and return a function that imports it."""
        file.path.parent.mkdir(exist_ok=True)
        table = pd.DataFrame([trial for _, trial in rows])
        table.dropna(axis="columns", how="all").to_csv(file.path, index=False)
        constants = {"session": file.session} if file.session else {}
        columns = {} if file.has_rts else {"rt": "@none"}

        def import_file(**options):
            return cubeturn.import_data(computer.study, file.path, "rotation", columns, constants=constants, **options)

        return import_file

    def list_source_rows(self, computer, file):
        """A source file keeps the rows of a withdrawn participant only if the study blocks that very id."""
        return [
            (participant, trial)
            for participant, trial in computer.versions[file].value
            if participant not in computer.withdrawn or computer.ids.get(participant) == trial.participant
        ]

    def choose_editable_file(self, computer, values_only):
        def is_editable(file):
            edits = [other.versions[file].edits for other in self.computers if file in other.versions]
            return values_only if file.may_diverge else all(other <= computer.versions[file].edits for other in edits)

        return self.choose(filter(is_editable, computer.list_files()))

    def import_new_file(self, computer):
        file = self.create_file(self.choose(["", "pre"]))
        rows = [row for _ in range(self.rng.integers(1, 4)) for row in self.create_participant_rows(computer, file)]
        self.add_file(computer, file, rows)
        self.outcomes["import" if file.has_rts else "import without RTs"] += 1

    def add_file(self, computer, file, rows):
        import_file = self.prepare_import(computer, file, rows)
        # A file with the name of an earlier one may need the confirmation that it is no correction.
        expected = self.edit(computer, file, rows)
        if self.try_command(computer, expected, import_file):
            self.run_command(computer, expected, import_file, add=True)

    def import_retest(self, computer):
        ids = computer.list_participants()
        if participant := self.choose(key for key in ids if not key.has_mistyped_id):
            file = self.create_file(f"visit {next(self.serial_numbers)}")
            self.add_file(computer, file, self.create_rows(participant, ids[participant], file, 64))
            self.outcomes["retest"] += 1

    def import_duplicate(self, computer):
        """Stored trials come again: in the same file, or renamed, sorted or under other ids. None is added."""
        if not (file := self.choose(computer.list_files())):
            return
        rows = self.list_source_rows(computer, file)
        if self.rng.random() < 0.5:
            rows = sorted(rows, key=lambda row: row[1][:3])
        copy = replace(file, path=file.path.with_name(self.choose(["data.csv", "copy.csv"])))
        import_file = self.prepare_import(computer, copy, rows)
        options = self.choose([{}, {"prefix": "X-"}])
        self.try_command(computer, computer, import_file, **options)
        self.outcomes["duplicate"] += 1

    def extend_file(self, computer):
        if not (file := self.choose_editable_file(computer, values_only=False)):
            return
        rows = self.list_source_rows(computer, file)
        participant, trial = computer.list_rows(file)[-1]
        if self.rng.random() < 0.5:
            rows += self.create_participant_rows(computer, file)
        else:
            rows += self.create_rows(participant, trial.participant, file, self.rng.integers(1, 12))
        expected = self.edit(computer, file, rows)
        import_file = self.prepare_import(computer, file, rows)
        self.run_command(computer, expected, import_file)
        self.outcomes["extension"] += 1

    def replace_file(self, computer):
        if not (file := self.choose_editable_file(computer, values_only=True)):
            return
        rows = self.correct_rows(self.list_source_rows(computer, file), self.choose(computer.list_rows(file)), file)
        import_file = self.prepare_import(computer, file, rows)
        self.try_command(computer, computer, import_file)
        self.assert_expected_state()
        self.run_command(computer, self.edit(computer, file, rows), import_file, replace=True)
        self.outcomes["replacement among several files" if len(computer.list_files()) > 1 else "replacement"] += 1

    def correct_rows(self, rows, incorrect_row, file):
        participant, trial = incorrect_row
        if participant.has_mistyped_id:
            name = f"T{next(self.serial_numbers)}"
            self.outcomes["corrected id"] += 1
            return [(row[0], row[1]._replace(participant=name)) if row[0] is participant else row for row in rows]
        if file.has_rts and not file.may_diverge and self.rng.random() < 0.4:
            return [row for row in rows if row is not incorrect_row]
        if file.has_rts:
            corrected = trial._replace(rt=round(trial.rt + 0.02 * next(self.serial_numbers), 3))
        else:
            corrected = trial._replace(correct=not trial.correct)
        return [(participant, corrected) if row is incorrect_row else row for row in rows]

    def record_session(self, computer):
        """Register a participant, or resume a run, which the other computer may resume too."""
        ids = computer.list_participants()
        unfinished = [
            key for key in ids if key.is_registered and len(computer.versions[key, "run"].value) < RUN_LENGTH - 8
        ]
        participant = self.choose([*unfinished, *unfinished, Participant(is_registered=True)])
        earlier_rts = computer.versions[participant, "run"].value if participant in ids else []
        name = ids.get(participant) or self.create_id(computer, participant)
        serial_number = next(self.serial_numbers)
        rts = [2 + serial_number / 1000, *self.create_rts(self.rng.integers(8))]
        registered = (datetime(2027, 1, 4, tzinfo=UTC) + timedelta(seconds=serial_number)).isoformat()
        self.fixtures.record_trials(computer.study, name, rts, registered, sealed=self.rng.random() < 0.7)
        computer.versions = self.edit(computer, (participant, "run"), earlier_rts + rts).versions
        self.outcomes["resumed run" if earlier_rts else "new run"] += 1

    def correct_age(self, computer):
        if participant := self.choose(key for key in computer.list_participants() if key.is_registered):
            self.set_age(computer, participant)

    def correct_age_on_both_computers(self, computer):
        """Create a conflict, which the next merge must resolve with `prefer`."""
        other = self.get_other(computer)
        shared = [key for key in computer.list_participants() if key in other.list_participants()]
        if participant := self.choose(key for key in shared if key.is_registered):
            self.set_age(computer, participant)
            self.set_age(other, participant)

    def set_age(self, computer, participant):
        age = f"20.{next(self.serial_numbers)}1"
        cubeturn.correct(computer.study, computer.ids[participant], {"age": age})
        computer.versions = self.edit(computer, (participant, "age"), age).versions
        self.outcomes["correction"] += 1

    def import_metadata(self, computer):
        ids = computer.list_participants()
        if not (participant := self.choose(key for key in ids if not key.has_mistyped_id)):
            return
        score = f"{next(self.serial_numbers)}.5"
        path = self.directory / "people.csv"
        path.write_text(f"participant,score\n{ids[participant]},{score}\n")

        def import_file(**options):
            cubeturn.import_data(computer.study, people=path, **options)

        is_stored = (participant, "score") in computer.versions
        if is_stored:
            assert self.try_command(computer, computer, import_file)
        self.run_command(computer, self.edit(computer, (participant, "score"), score), import_file, replace=is_stored)
        self.outcomes["replaced metadata" if is_stored else "metadata"] += 1

    def withdraw_participant(self, computer):
        ids = computer.list_participants()
        if participant := self.choose(ids):
            expected = computer.copy()
            expected.withdrawn.add(participant)
            expected.ids[participant] = ids[participant]
            self.run_command(
                computer,
                expected,
                lambda: cubeturn.withdraw(computer.study, ids[participant].lstrip("0"), announce=len),
            )
            self.assert_erased(computer, ids[participant])
            self.outcomes["withdrawal"] += 1

    def assert_erased(self, computer, name):
        assert {status.state for status in cubeturn.status(computer.study, name)} <= {"withdrawn"}
        files = self.fixtures.read_files(computer.study)
        assert [path for path, content in files.items() if f"\n{name},".encode() in content] == []

    def merge_other_computer(self, computer):
        self.merge_into(computer, self.get_other(computer))

    def merge_both_ways(self, computer):
        self.merge_into(computer, self.get_other(computer))
        self.merge_into(self.get_other(computer), computer)

    def get_other(self, computer):
        return next(other for other in self.computers if other is not computer)

    def merge_into(self, computer, other):
        def merge(**options):
            return cubeturn.merge(computer.study, other.study, **options)

        prefer = self.choose(["study", "other"])
        prefix = f"M{next(self.serial_numbers)}-"
        expected, has_conflict = self.compute_merge(computer, other, prefer)
        used_ids = {status.participant for status in cubeturn.status(computer.study)}
        for participant, name in other.ids.items():
            is_colliding = name in used_ids and not participant.has_mistyped_id
            expected.ids.setdefault(participant, prefix + name if is_colliding else name)
        removed_ids = [name for key, name in computer.list_participants().items() if key in expected.withdrawn]
        other_files = self.fixtures.read_files(other.study)
        self.outcomes["merge that adds data"] += expected.compute_expected_state() != computer.compute_expected_state()
        options = {"prefer": prefer} if has_conflict else {}
        if has_conflict:
            assert "prefer" in self.try_command(computer, computer, merge, prefix=prefix)
        if rejection := self.try_command(computer, expected, merge, **options):
            assert "own participant with the id" in rejection, rejection
            options["prefix"] = prefix
            self.run_command(computer, expected, merge, **options)
        assert not merge().changed
        assert self.fixtures.read_files(other.study) == other_files
        for name in removed_ids:
            self.assert_erased(computer, name)
        self.outcomes.update(f"merge with {name}" for name in options)
        self.outcomes["merged withdrawal"] += bool(removed_ids)

    def compute_merge(self, computer, other, prefer):
        """Return the model after the merge, but for the new ids, and whether any value was edited on both sides."""
        expected = computer.copy()
        expected.withdrawn |= other.withdrawn
        has_conflict = False
        for key, other_version in other.versions.items():
            version = expected.versions.setdefault(key, other_version)
            if version.edits < other_version.edits:
                expected.versions[key] = other_version
            elif not other_version.edits <= version.edits:
                values = [self.drop_withdrawn(key, item.value, expected.withdrawn) for item in (version, other_version)]
                has_conflict |= values[0] != values[1]
                preferred = version if prefer == "study" else other_version
                expected.versions[key] = Version(preferred.value, version.edits | other_version.edits)
        return expected, has_conflict

    def drop_withdrawn(self, key, value, withdrawn):
        if isinstance(key, SourceFile):
            return [(participant, trial[1:]) for participant, trial in value if participant not in withdrawn]
        return None if key[0] in withdrawn else value

    def assert_expected_state(self):
        for computer in self.computers:
            assert self.read_state(computer.study) == computer.compute_expected_state()


EXPECTED_OUTCOMES = [
    *("import", "import without RTs", "retest", "duplicate", "extension", "replacement among several files"),
    *("corrected id", "new run", "resumed run", "correction", "metadata", "withdrawal", "killed"),
    *("merge that adds data", "merge with prefix", "merge with prefer", "merged withdrawal"),
]


@pytest.fixture
def fixtures(tmp_path, columns, read_files, kill_after, record_trials):
    template = cubeturn.init(tmp_path / "template", settings=SETTINGS).parent
    return SimpleNamespace(
        template=template, columns=columns, read_files=read_files, kill_after=kill_after, record_trials=record_trials
    )


@pytest.mark.slow
def test_random_command_sequences_leave_the_expected_rows(fixtures, tmp_path):
    """Run sequences until every kind of step has succeeded, so that no step passes by never applying."""
    outcomes = Counter()
    for seed in range(MAX_SEQUENCE_COUNT):
        StoreStateMachine(fixtures, outcomes, tmp_path / f"seed-{seed}", seed).run_sequence()
        if seed + 1 >= MIN_SEQUENCE_COUNT and all(outcomes[name] for name in EXPECTED_OUTCOMES):
            return
    pytest.fail(f"Some of EXPECTED_OUTCOMES never occurred: {outcomes}")
