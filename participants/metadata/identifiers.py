"""Detection of columns that identify a participant, by their name or by their values."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterable

from ...core.columns import BLANK_VALUES, FALSE_VALUES, TRUE_VALUES, normalise_name

MAX_SAMPLED_VALUES = 5000
MIN_FULL_NAME_COUNT = 4  # Fewer distinct values of this form may be levels, such as "Young Adults".

# Column names, after `normalise_name`. The entire name must match: `phone_use_hours` and `birth_order` are measures.
_OWNER = (
    "(?:(?:participant|subject|patient|student|child|parent|guardian|mother|father|recipient|respondent|user|"
    "emergency|contact|home|work|private|personal|postal|mailing|your|whatis|person|pp|vp)s?)*"
)
_SUFFIX = r"(?:number|nummer|num|no|nr|address|addr|adresse|line)?\d?"
_PHONE_NAME = "(?:tele|cell|mobile)?(?:phone|fon)|tel|mobile?|cell|handy|fax|whatsapp|telefono?|contact"
_IDENTIFIER_NAME = (
    "e?mail|courriel|correo|dob|bday|birthday|birthdate|dateofbirth|datebirth|geburts(?:datum|tag)|geboortedatum|"
    "datedenaissance|fechadenacimiento|(?:first|last|full|given|family|middle|maiden|real|sur|fore|vor|nach)name|"
    "initials|prenom|apellidos?|(?:voor|achter)naam|ip(?:v[46])?|remoteaddr|ssn|socialsecurity|passport|iban|"
    "post(?:al)?code|zipcode|postleitzahl|location(?:latitude|longitude)"
)
# In a table of trials or items, these may describe a stimulus.
_AMBIGUOUS_NAME = "name|nom|nombre|naam|address|adresse|anschrift|street(?:address)?|strasse|zip|plz"

_MONTH = "(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = (
    rf"(?:\d{{4}}[-./]\d\d?[-./]\d\d?|\d\d?[-./] ?\d\d?[-./] ?\d\d(?:\d\d)?|"
    rf"\d\d?(?:st|nd|rd|th)?[-. ]*{_MONTH}[-., ]*\d\d(?:\d\d)?|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:[ t_]\d.*)?"
)
_EMAIL = r"[^@\s]@[\w-]+(?:\.[\w-]+)*\.(?!png|jpe?g|gif|bmp|tiff?|webp)[a-z]{2,}"
_FORMATTED_PHONE = r"(?:\+[1-9]|\(\d|0\d)(?:[-/ ()]{0,3}\d){7,13}|(?:1[-. ])?\d{3}[-. ]\d{3}[-. ]\d{4}"
_LONG_NUMBER = r"\d{7,}(?<!00)|\d{3}-\d{4}|\d\d(?:[-. ]\d\d){3,4}"  # A round number, such as an income, is a measure.
_STREET = (
    r"\d+\w?,? .*\b(?:street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd|rue)\b.*|"
    r".*(?:stra(?:ss|ß)e|str\.|weg|gasse|platz|allee|straat|laan) ?\d+.*"
)


def is_identifying(name: str, values: Iterable[str], per_participant: bool = True) -> bool:
    """Return True if the column `name` holds personal names, contact details, dates or IP addresses.

    If `per_participant`, `values` has one entry for each participant. Otherwise the column varies between trials,
    and only the names and values that cannot describe a stimulus count.
    """
    texts = [unicodedata.normalize("NFKC", value).strip() for value in values]
    texts = [text for text in texts if text.casefold() not in BLANK_VALUES]
    distinct_values = list(dict.fromkeys(text.casefold() for text in texts))[:MAX_SAMPLED_VALUES]
    if set(distinct_values) <= {*TRUE_VALUES, *FALSE_VALUES}:  # Such as consent to contact by e-mail.
        return False
    if _has_identifying_name(name, distinct_values, per_participant) or any(map(_is_contact_detail, distinct_values)):
        return True
    return per_participant and (_has_personal_values(distinct_values) or _has_full_names(texts))


def _has_identifying_name(name: str, values: list[str], per_participant: bool) -> bool:
    patterns = [_IDENTIFIER_NAME]
    if per_participant:
        patterns.append(_AMBIGUOUS_NAME)
    if any(len(re.findall(r"\d", value)) >= 5 for value in values):  # Otherwise `phone` holds a make or a rating.
        patterns.append(_PHONE_NAME)
    normalised_name = normalise_name(unicodedata.normalize("NFKD", name))
    return bool(re.fullmatch(f"{_OWNER}(?:{'|'.join(patterns)}){_SUFFIX}", normalised_name))


def _is_contact_detail(value: str) -> bool:
    """Return True if `value` is an e-mail address, an IP address or a phone number. One such value is enough."""
    if re.search(_EMAIL, value) or re.fullmatch(_FORMATTED_PHONE, value):
        return True
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return False
    return True


def _has_personal_values(values: list[str]) -> bool:
    """Return True if at least half of `values` are dates, street addresses or long numbers."""
    match_count = sum(bool(re.fullmatch(f"{_DATE}|{_STREET}|{_LONG_NUMBER}", value)) for value in values)
    return 2 * match_count >= len(values)


def _has_full_names(values: list[str]) -> bool:
    """Return True if most participants have a distinct value of two or three capitalised words."""
    full_names = {value for value in values if re.fullmatch(r"[^\W\d]+(?:[-'.,]* [^\W\d][-'\w]*){1,2}", value)}
    name_count = sum(value.istitle() and not re.search(r"\d|\b\w$", value) for value in full_names)
    return name_count >= MIN_FULL_NAME_COUNT and name_count > len(values) / 2
