"""Participant ids: validation, normalisation, and the next unused id."""

import re
import socket
import unicodedata
import uuid
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.files import get_config_directory, hash_record

if TYPE_CHECKING:
    import pandas as pd

ID_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
WINDOWS_DEVICE_PATTERN = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
# Five consonants are not a word, a month, a currency or a number to a spreadsheet, and none resembles a digit 0 or 1.
COMPUTER_CODE_ALPHABET = "BCDFGHJKMNPRSTVWXZ"
COMPUTER_CODE_LENGTH = 5
MAC_MULTICAST_BIT = 1 << 40


def normalise_id(participant_id: str) -> str:
    """Return an id or a level name without the case, spacing and zeros that typing or a spreadsheet may change."""
    text = " ".join(unicodedata.normalize("NFKC", participant_id).casefold().split())
    text = re.sub(r"(?<=\d)[.,]0+$", "", text)  # 7.0 becomes 7
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", text)  # 007 becomes 7


def normalise_ids(participant_ids: pd.Series[str]) -> pd.Series[str]:
    """Return `participant_ids` after `normalise_id`, which runs once for each distinct value."""
    return participant_ids.map(
        {participant_id: normalise_id(participant_id) for participant_id in participant_ids.dropna().unique()}
    )


def check_id(participant_id: str, existing_ids: Collection[str]) -> None:
    """Raise `UserError` unless `participant_id` is a valid and unambiguous directory name on every platform."""
    if not ID_PATTERN.fullmatch(participant_id) or WINDOWS_DEVICE_PATTERN.fullmatch(participant_id):
        raise UserError(
            f"{participant_id!r} cannot be an id. Use up to 32 letters (a to z), digits, - and _, as in 007."
        )
    if participant_id in existing_ids:
        return
    for existing_id in existing_ids:
        if normalise_id(existing_id) == normalise_id(participant_id):
            raise UserError(
                f"{participant_id} is too similar to the id {existing_id}: Windows ignores case, and spreadsheets drop "
                f"leading zeros. For that participant type {existing_id}; for a new one choose another id."
            )


def get_next_id(existing_ids: Iterable[str], prefix: str) -> str:
    """Return `prefix` and the number after the highest that follows `prefix` in `existing_ids`."""
    return prefix + _get_next_number(existing_ids, re.escape(prefix))


def get_offered_id(existing_ids: Iterable[str], id_prefix: str, pilot: bool) -> str:
    """Return the id to offer for a new participant. An empty `id_prefix` stands for this computer's code.

    With the computer's code, numbering also continues after ids that have no prefix.
    """
    pilot_prefix = "pilot-" if pilot else ""
    if id_prefix:
        return get_next_id(existing_ids, id_prefix + pilot_prefix)
    computer_prefix = f"{get_computer_code()}-"
    number = _get_next_number(existing_ids, f"(?:{computer_prefix})?{pilot_prefix}")
    return computer_prefix + pilot_prefix + number


def get_computer_code() -> str:
    """Return a short hash of the host name, the MAC address and the user's configuration directory.

    It is never stored: a file would be duplicated by a cloned disk image or a roaming profile.
    """
    mac_address = uuid.getnode()
    is_random = mac_address & MAC_MULTICAST_BIT  # getnode's fallback, which differs in each process
    identifiers = [socket.gethostname(), None if is_random else mac_address, str(get_config_directory())]
    digest = int(hash_record(identifiers), 16)
    base = len(COMPUTER_CODE_ALPHABET)
    return "".join(COMPUTER_CODE_ALPHABET[digest // base**index % base] for index in range(COMPUTER_CODE_LENGTH))


def _get_next_number(existing_ids: Iterable[str], prefix_pattern: str) -> str:
    """Return the successor of the highest number after the regex `prefix_pattern`, with the same zero padding."""
    pattern = re.compile(rf"{prefix_pattern}(\d+)", re.IGNORECASE | re.ASCII)
    numbers = [match[1] for match in map(pattern.fullmatch, existing_ids) if match]
    highest = max(numbers, key=int, default="000")
    return str(int(highest) + 1).zfill(len(highest))
