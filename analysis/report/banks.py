"""What the report takes from the banks that the responses refer to: confounds, covariates and an example trial."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from ...core.errors import UserError
from ...core.task import Task
from ...stimuli.banks.balance import find_confounds
from ...stimuli.banks.bank import Bank

HASH_LENGTH = 12  # digits of a bank's hash in the `bank` column
ITEM_KEY = ["bank", "trial_id"]


@dataclass
class DisplayedBank:
    """A bank that some of the responses refer to."""

    bank: Bank

    @cached_property
    def confounds(self) -> list[str]:
        """The confounds that `build` reports."""
        return find_confounds(self.bank)


def open_displayed_banks(study: Path, responses: pd.DataFrame, tasks: Mapping[str, Task]) -> dict[str, DisplayedBank]:
    """Return the banks of `study` by their values in the `bank` column. A report also works without them."""
    banks: dict[str, DisplayedBank] = {}
    for task_name, bank_hashes in responses.groupby("task")["bank"].unique().items():
        for directory in sorted(study.glob(f"banks/{task_name}*")):
            if task_name not in tasks or directory.name.partition(".")[0] != task_name:
                continue
            with suppress(UserError):
                bank = Bank.open(study, tasks[str(task_name)], directory.name)
                if bank.hash[:HASH_LENGTH] in set(bank_hashes):
                    banks.setdefault(bank.hash[:HASH_LENGTH], DisplayedBank(bank))
    return banks


def read_item_covariates(responses: pd.DataFrame, banks: Mapping[str, DisplayedBank]) -> pd.DataFrame:
    """Return, for each row of `responses`, the nuisance measures that only its bank holds."""
    tables = {}
    for bank_hash, displayed in banks.items():
        bank = displayed.bank
        if bank.task.nuisances:
            _, measures = bank.task.nuisances(bank)
            measures = measures.drop(columns=responses.columns, errors="ignore")
            tables[bank_hash] = measures.set_axis(bank.test_trials["trial_id"])
    if not tables:
        return responses[[]]
    covariates = pd.concat(tables, names=ITEM_KEY)
    return responses[ITEM_KEY].join(covariates, on=ITEM_KEY).drop(columns=ITEM_KEY)
