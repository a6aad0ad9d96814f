"""Inter-process locks, and transactions that change several files atomically.

New files are staged in a pending directory, beside a journal of the renames that commit them. While the journal
exists, the transaction is incomplete, and the next holder of the lock rolls it back.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .errors import UserError
from .files import retry_on_permission_error, write_atomically, write_json

LOCK_DIRECTORY = ".locks"
PENDING_DIRECTORY = ".pending"
JOURNAL_FILE_NAME = "renamings.json"


@contextmanager
def acquire_lock(path: Path, busy_message: str, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock file `path`. The operating system releases it if the process dies.

    If another process holds it, raise `UserError(busy_message)`; or, with `wait`, print `busy_message` and block.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise UserError(busy_message) from None
        print(busy_message, file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lock_study(study: Path) -> Iterator[None]:
    """Wait for any other command that changes or exports `study`, and roll back an interrupted transaction."""
    busy_message = f"Waiting for another command that is at work on {study}."
    with ExitStack() as stack:
        try:
            stack.enter_context(acquire_lock(study / LOCK_DIRECTORY / "study.lock", busy_message, wait=True))
        except OSError:  # The study is read-only, so no other process can be changing it.
            if has_pending_transaction(study):
                raise
        _roll_back(study, study / PENDING_DIRECTORY)
        yield


def has_pending_transaction(study: Path) -> bool:
    """Return True if a transaction on `study` is being committed, or was interrupted."""
    return (study / PENDING_DIRECTORY / JOURNAL_FILE_NAME).exists()


def recover_transaction(study: Path) -> None:
    """Wait for a commit in progress, or roll back an interrupted one. For readers that take no lock."""
    if has_pending_transaction(study):
        with lock_study(study):
            pass


class FileTransaction:
    """Paths to write, move and remove. None of them changes before the `open_transaction` block ends."""

    def __init__(self, pending_directory: Path) -> None:
        self._pending_directory = pending_directory
        self._source_by_target: dict[Path, Path] = {}
        self._removed_paths: list[Path] = []

    def write(self, path: Path, content: bytes) -> None:
        draft = self._pending_directory / f"new-{len(self._source_by_target)}"
        write_atomically(self._source_by_target.setdefault(path, draft), content)

    def move(self, source: Path, target: Path) -> None:
        """Move the file or directory `source` to `target`, replacing what is there."""
        self._source_by_target[target] = source

    def remove(self, path: Path) -> None:
        self._removed_paths.append(path)

    def create_draft_directory(self) -> Path:
        """Return the transaction's scratch directory. It is deleted, except for what is passed to `move`."""
        # On Windows, files from tempfile's directories would keep permissions for their owner only.
        directory = self._pending_directory / "draft"
        directory.mkdir(parents=True)
        return directory

    def list_renames(self) -> list[tuple[Path, Path]]:
        """Return (source, target) pairs. Old files leave before new ones arrive, so readers never see a mixture."""
        affected_paths = dict.fromkeys([*reversed(self._source_by_target), *self._removed_paths])
        old_paths = [path for path in affected_paths if path.exists()]
        backups = [(path, self._pending_directory / f"old-{index}") for index, path in enumerate(old_paths)]
        return backups + [(source, target) for target, source in self._source_by_target.items()]


@contextmanager
def open_transaction(root: Path, pending_name: str = PENDING_DIRECTORY) -> Iterator[FileTransaction]:
    """Yield a transaction on paths under `root`, and commit it unless the block raises.

    The caller holds the lock that guards `root / pending_name`. By default, that is `lock_study(root)`.
    """
    pending_directory = root / pending_name
    _roll_back(root, pending_directory)
    transaction = FileTransaction(pending_directory)
    try:
        yield transaction
        if renames := transaction.list_renames():
            _commit(root, pending_directory, renames)
    finally:
        _roll_back(root, pending_directory)


def _commit(root: Path, pending_directory: Path, renames: list[tuple[Path, Path]]) -> None:
    journal = pending_directory / JOURNAL_FILE_NAME
    write_json(journal, [[path.relative_to(root).as_posix() for path in paths] for paths in renames])
    for source, target in renames:
        _rename(source, target, pending_directory)
    journal.unlink()


def _roll_back(root: Path, pending_directory: Path) -> None:
    """Reverse the completed renames of the journal, if there is one, and delete `pending_directory`."""
    journal = pending_directory / JOURNAL_FILE_NAME
    if journal.exists():
        for names in reversed(json.loads(journal.read_bytes())):
            source, target = (root / name for name in names)
            leaves_root = any(Path(name).anchor or ".." in Path(name).parts for name in names)
            if not leaves_root and target.exists() and not source.exists():
                _rename(target, source, pending_directory)
        journal.unlink()
    if pending_directory.exists():
        shutil.rmtree(pending_directory)


def _rename(source: Path, target: Path, pending_directory: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    reported_path = target if source.is_relative_to(pending_directory) else source
    retry_on_permission_error(reported_path, lambda: source.rename(target))
