"""Removing participants from stored tables in memory, for `withdraw` and for `merge`."""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from ..store.archive import StoredImport
from ..store.runs import encode_table, hash_table
from ..store.sidecars import ImportSidecar
from .records import WithdrawalIndex

ANONYMOUS_RUN = "imported"


def parse_as_text(content: bytes) -> pd.DataFrame:
    """Parse a stored table as text, so that writing it again changes no value."""
    return pd.read_csv(io.BytesIO(content), dtype="str", keep_default_na=False, na_values=[""])


def rewrite_rows(content: bytes, removed_ids: Collection[str] = (), **new_values: Mapping[str, str]) -> bytes:
    """Return the CSV `content` without the rows of `removed_ids`. `new_values` maps old values to new, by column.

    No other cell changes, and an incomplete last line is kept.
    """
    end = content.rfind(b"\n") + 1
    table = parse_as_text(content[:end])
    table = table[~table["participant"].isin(removed_ids)]
    for name, mapping in new_values.items():
        if mapping:
            table[name] = table[name].replace(mapping)
    return encode_table(table) + content[end:]


def remove_file_name(sidecar: ImportSidecar) -> ImportSidecar:
    """Return `sidecar` without its file name, which may contain a withdrawn participant's name."""
    source = replace(sidecar.input, name="")
    return replace(sidecar, input=source, unnamed_run=sidecar.unnamed_run and ANONYMOUS_RUN)


def remove_withdrawn_rows(
    stored: StoredImport, withdrawn: WithdrawalIndex, renames: Mapping[str, str] | None = None
) -> StoredImport | None:
    """Return `stored` without the rows of `withdrawn` participants, or None if no row is left.

    `renames` gives the current id of each participant whose id has changed since that import.
    """
    participant_ids = parse_as_text(stored.content)["participant"].unique()
    removed_ids = [name for name in participant_ids if withdrawn.find((renames or {}).get(name, name))]
    if len(removed_ids) == len(participant_ids):
        return None
    if not removed_ids:
        return stored
    sidecar = remove_file_name(stored.sidecar)
    new_runs = {stored.sidecar.unnamed_run: ANONYMOUS_RUN} if stored.sidecar.unnamed_run else {}
    content = rewrite_rows(stored.content, removed_ids, run=new_runs)
    renamed = {old: new for old, new in (sidecar.renamed or {}).items() if old not in removed_ids}
    original_ids = {new: old for new, old in (sidecar.original_ids or {}).items() if new not in removed_ids}
    sidecar = replace(sidecar, renamed=renamed or None, original_ids=original_ids or None, sha256=hash_table(content))
    return StoredImport(content, sidecar)


def remove_withdrawn_from_archive(
    archived: Sequence[StoredImport], withdrawn: WithdrawalIndex
) -> Iterator[StoredImport | None]:
    """Yield what is left of each of the `archived` imports without `withdrawn` participants, under any earlier id."""
    for stored in archived:
        yield remove_withdrawn_rows(stored, withdrawn, compose_renames(stored.sidecar, archived))


def compose_renames(sidecar: ImportSidecar, archived: Sequence[StoredImport]) -> dict[str, str]:
    """Return the current id of each participant of an archived import whose id a later correction changed."""
    successors = [stored.sidecar for stored in archived if sidecar.id in stored.sidecar.replaces]
    renames = sidecar.renamed or {}
    for successor in sorted(successors, key=lambda successor: len(successor.replaces)):
        step = successor.renamed or {}
        renames = step | {old: step.get(new, new) for old, new in renames.items()}
    return renames
