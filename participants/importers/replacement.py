"""Planning a replacement, and verifying the options that an error would suggest."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.messages import format_option, join_truncated
from ..ids import normalise_id
from ..response_table import DESIGN_FACTORS
from ..store.scan import StoreSnapshot
from ..store.sidecars import ImportSidecar
from .incoming_trials import IncomingTrials, SourceKey
from .merging.conflict_detection import MergePlan, plan_merge
from .merging.conflict_resolution import (
    AmbiguousReplacementError,
    Replacement,
    apply_replacements,
    find_renamed_ids,
    select_replacements,
)
from .merging.sequence_matching import TrialMatcher


@dataclass(frozen=True)
class Comparison:
    """Incoming trials, compared with the study."""

    incoming: IncomingTrials
    plan: MergePlan
    replacements: list[Replacement] = field(default_factory=list)
    renamed_ids: dict[int, dict[str, str]] = field(default_factory=dict)  # by the origin of a replaced import
    notes: list[str] = field(default_factory=list)

    @property
    def keys_by_origin(self) -> dict[int, SourceKey]:
        stored_count = len(self.plan.matcher.sources) - len(self.incoming.sidecars)
        return dict(enumerate(self.incoming.sidecars, stored_count))


type Comparer = Callable[[dict[SourceKey, ImportSidecar]], Comparison]  # compares again, with changed sidecars


def describe_failed_replacement(comparison: Comparison) -> str:
    """Return the hint for conflicts that remain although `replace` was passed."""
    sources = comparison.plan.matcher.sources
    ids = list(dict.fromkeys(sources[replacement.target].sidecar.id for replacement in comparison.replacements))
    if not ids:
        return f"The files correct no earlier import, so omit {format_option('replace')}."
    return f"That remains after the replacement. To add an option, pass it with {format_option('replace_import', ids)}."


def suggest_prefix(comparison: Comparison, compare: Comparer) -> str:
    """Return the hint to use an earlier import's prefix, if a comparison shows that it resolves every conflict."""
    duplicates = [conflict for conflict in comparison.plan.conflicts if conflict.kind == "duplicate"]
    prefixes = Counter(
        item.old.source.prefix for item in duplicates if item.old.source.prefix != item.new.source.prefix
    )
    if not prefixes:
        return ""
    [(prefix, _)] = prefixes.most_common(1)
    sidecars = {key: replace(sidecar, prefix=prefix) for key, sidecar in comparison.incoming.sidecars.items()}
    if compare(sidecars).plan.conflicts:
        return ""
    action = f"pass {format_option('prefix', prefix)}" if prefix else f"omit {format_option('prefix')}"
    return f"If these are the same participants, {action}, as before."


def suggest_replace(comparison: Comparison, plan_correction: Callable[[Comparison], Comparison], has_add: bool) -> str:
    """Return the hint for `replace`, if planning a replacement shows that it resolves every conflict."""
    try:
        replaced = plan_correction(comparison)
    except AmbiguousReplacementError as error:
        return f"If it is a correction: {error}"
    titles = dict.fromkeys(replaced.plan.matcher.sources[item.target].title for item in replaced.replacements)
    # A correction is no reason to override a match with a withdrawn participant.
    if not titles or any(not item.is_uncertain or item.kind == "withdrawn" for item in replaced.plan.conflicts):
        return ""
    options = format_option("replace", True)
    if uncertain_ids := list(dict.fromkeys(conflict.new.participant for conflict in replaced.plan.conflicts)):
        options += f" and {format_option('distinct', uncertain_ids)}"
    if has_add:
        options += f" instead of {format_option('add')}"
    return f"If it corrects {join_truncated(titles, 3)}, pass {options}."


def plan_replacement(
    store: StoreSnapshot, comparison: Comparison, targets: Sequence[int], distinct: Collection[str], compare: Comparer
) -> Comparison:
    """Return the comparison without the rows that the files replace: all of `targets`, or else those they correct."""
    replacements = list(select_replacements(comparison.plan, targets))
    inherited, notes = _collect_inherited_options(store, comparison, replacements, may_inherit_prefix=not targets)
    if inherited:
        old_keys = comparison.keys_by_origin
        comparison = compare(inherited)
        origins = {key: origin for origin, key in comparison.keys_by_origin.items()}
        replacements = [item for item in replacements if old_keys[item.origin] in origins]
        replacements = [replace(item, origin=origins[old_keys[item.origin]]) for item in replacements]
    plan = comparison.plan
    renamed_ids = find_renamed_ids(plan, replacements)
    if replacements:
        removed = np.concatenate([replacement.rows for replacement in replacements])
        plan = plan_merge(plan.matcher, store.withdrawals.records, distinct, removed)
    return Comparison(comparison.incoming, apply_replacements(plan, replacements), replacements, renamed_ids, notes)


def _collect_inherited_options(
    store: StoreSnapshot, comparison: Comparison, replacements: Sequence[Replacement], may_inherit_prefix: bool
) -> tuple[dict[SourceKey, ImportSidecar], list[str]]:
    """Return the sidecars that change by inheriting options from the imports that they replace, and notes on them."""
    matcher = comparison.plan.matcher
    keys_by_origin = comparison.keys_by_origin
    inherited = {}
    notes = []
    target_counts = Counter(replacement.origin for replacement in replacements)
    for replacement in (item for item in replacements if target_counts[item.origin] == 1):
        key = keys_by_origin[replacement.origin]
        sidecar = comparison.incoming.sidecars[key]
        if sidecar.id:  # An archived import is restored with exactly the options that it had.
            continue
        replaced = matcher.sources[replacement.target].imported
        assert replaced
        prefix = sidecar.prefix
        options = []
        if may_inherit_prefix and replaced.prefix and not prefix and _needs_prefix(store, matcher, replacement):
            prefix = replaced.prefix
            options.append(format_option("prefix", prefix))
        changed = _copy_options(replaced, sidecar, prefix)
        if changed != sidecar:
            inherited[key] = changed
        if labels := {name: value for name, value in changed.set.items() if name not in sidecar.set}:
            options.append(format_option("constants", labels))
        if options:
            notes.append(f"Kept {' and '.join(options)} from the replaced import.")
    return inherited, notes


def _copy_options(replaced: ImportSidecar, sidecar: ImportSidecar, prefix: str) -> ImportSidecar:
    """Return `sidecar` with `prefix`, and with the constant labels and the id changes of the `replaced` import."""
    label_names = {"run", *DESIGN_FACTORS, *replaced.factors} - sidecar.set.keys()
    labels = {name: value for name, value in replaced.set.items() if value and name in label_names}
    factors = dict.fromkeys([*sidecar.factors, *(name for name in replaced.factors if name in labels)])
    original_ids = sidecar.original_ids or (replaced.original_ids if prefix == replaced.prefix else None)
    return replace(sidecar, set=sidecar.set | labels, prefix=prefix, factors=list(factors), original_ids=original_ids)


def _needs_prefix(store: StoreSnapshot, matcher: TrialMatcher, replacement: Replacement) -> bool:
    """Return True if the file's ids lack the replaced import's prefix and, with or without it, occur elsewhere."""
    olds = matcher.sequences_by_origin[replacement.target]
    new_ids = {new.key[0] for new in matcher.sequences_by_origin[replacement.origin]}
    old_ids = {old.key[0] for old in olds}
    if new_ids & old_ids and new_ids.isdisjoint(old.source_key[0] for old in olds):
        return False
    origins = (replacement.origin, replacement.target)
    other_ids = {sequence.key[0] for sequence in matcher.sequences if sequence.origin not in origins}
    other_ids.update(map(normalise_id, store.metadata.people))
    other_ids.update(normalise_id(participant.id) for participant in store.participants)
    return not other_ids.isdisjoint(new_ids | old_ids)
