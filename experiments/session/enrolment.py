"""Enrolment of a new participant: their demographics, their group and their counterbalancing cell."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...core.columns import NUMBER
from ...core.errors import UserError
from ...core.messages import format_option, join_words
from ...participants.design.counterbalancing import assign_conditions, assign_group
from ...participants.ids import normalise_id
from ...participants.registry import Participant
from ..session_config import SessionConfig

type Prompter = Callable[[str], str]  # Shows a prompt to the experimenter, and returns their input.

MAX_PROMPT_ATTEMPTS = 10


@dataclass(frozen=True)
class EnrolmentField:
    """A value that the experimenter enters for a new participant. If `needed` is true, it cannot be empty."""

    name: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    needed: bool = False
    is_group: bool = False


def list_enrolment_fields(config: SessionConfig) -> list[EnrolmentField]:
    """Return the demographics, followed by the group if the experimenter enters it."""
    fields = list(_get_demographic_fields(config).values())
    design = config.schedule.design
    if design.groups and design.assign == "entered":
        fields.append(_get_group_field(config))
    return fields


def enrol_participant(
    config: SessionConfig, participant: Participant, enrolled: Sequence[Participant], prompter: Prompter | None
) -> Participant:
    """Return `participant` with demographics, a group and conditions that are balanced against `enrolled`.

    Values that `participant` lacks are requested through `prompter`.
    """
    entered_values = check_demographics(config, participant.demographics)
    if participant.observer == "human":
        demographics = {
            name: entered_values[name] if name in entered_values else _request_demographic(field, prompter)
            for name, field in _get_demographic_fields(config).items()
        }
        participant = replace(participant, demographics=demographics)
    peers = [other for other in enrolled if (other.pilot, other.observer) == (participant.pilot, participant.observer)]
    if group := _get_entered_group(config, participant, prompter):
        participant = replace(participant, group=group, assigned="entered")
    elif config.schedule.design.groups:
        participant = assign_group(participant, peers, config.schedule, config.seed)
    return assign_conditions(participant, peers, config.schedule, config.session.counterbalance_order, config.seed)


def check_demographics(config: SessionConfig, values: Mapping[str, str]) -> dict[str, str]:
    """Return `values` in their stored form. Raise `UserError` for an unknown name or an invalid value."""
    fields = _get_demographic_fields(config)
    if unknown_names := values.keys() - fields.keys():
        raise UserError(f"{min(unknown_names)!r} is not among session.demographics: {list(fields)}. Add it there.")
    return {name: _parse_demographic(fields[name], str(text)) for name, text in values.items()}


def check_group(config: SessionConfig, text: str) -> str:
    """Return the name in `design.groups` that `text` matches. Raise `UserError` if there is none."""
    if not config.schedule.design.groups:
        raise UserError(f"The study has no groups. List them under design.groups, or omit {format_option('group')}.")
    return _match_choice(_get_group_field(config), text)


def _get_demographic_fields(config: SessionConfig) -> dict[str, EnrolmentField]:
    session = config.session
    strata = config.schedule.design.stratify
    return {
        name: EnrolmentField(name, session.choices.get(name, ()), session.ranges.get(name), needed=name in strata)
        for name in (*session.demographics, *session.choices, *session.ranges, *strata)
    }


def _get_group_field(config: SessionConfig) -> EnrolmentField:
    return EnrolmentField("group", config.schedule.design.groups, needed=True, is_group=True)


def _get_entered_group(config: SessionConfig, participant: Participant, prompter: Prompter | None) -> str | None:
    """Return the group that the experimenter passed or enters at a prompt, or None if it is not theirs to choose."""
    design = config.schedule.design
    if participant.group is not None:
        if design.groups and design.assign == "random" and not participant.pilot:
            raise UserError(
                f"Groups are assigned at random, so omit {format_option('group')}. For natural groups, set "
                'design.assign = "entered".'
            )
        return check_group(config, participant.group)
    if not design.groups or design.assign != "entered" or participant.observer != "human":
        return None
    if not prompter:
        raise UserError(
            f"Pass {participant.id}'s group, {join_words(design.groups, 'or')}: {format_option('group', 'NAME')}"
        )
    return _prompt_until_valid(_get_group_field(config), partial(check_group, config), prompter)


def _request_demographic(field: EnrolmentField, prompter: Prompter | None) -> str:
    if prompter:
        return _prompt_until_valid(field, partial(_parse_demographic, field), prompter)
    if field.needed:
        option = format_option("demographics", {field.name: "VALUE"})
        raise UserError(f"The groups are balanced within {field.name}, so it is required. Pass {option}")
    return ""


def _parse_demographic(field: EnrolmentField, text: str) -> str:
    text = text.strip()
    if not text:
        if field.needed:
            raise UserError(f"{field.name} cannot be empty, because the groups are balanced within it.")
        return text
    if field.choices:
        return _match_choice(field, text)
    if field.limits:
        minimum, maximum = field.limits
        number = text.replace(",", ".")
        if not (re.fullmatch(NUMBER, number) and minimum <= float(number) <= maximum):
            raise UserError(f"{field.name} must be a number from {minimum:g} to {maximum:g}, got {text!r}.")
        return number
    return text


def _match_choice(field: EnrolmentField, text: str) -> str:
    for choice in field.choices:
        if normalise_id(choice) == normalise_id(text):
            return choice
    raise UserError(f"{field.name} must be {join_words(field.choices, 'or')}, got {text!r}.")


def _format_prompt(field: EnrolmentField) -> str:
    if field.choices:
        return f"{field.name} ({', '.join(field.choices)})"
    if field.limits:
        return f"{field.name} ({field.limits[0]:g} to {field.limits[1]:g})"
    return field.name


def _prompt_until_valid(field: EnrolmentField, parse: Callable[[str], str], prompter: Prompter) -> str:
    """Prompt for `field` until `parse` accepts the input. The error of attempt `MAX_PROMPT_ATTEMPTS` propagates."""
    prompt = _format_prompt(field)
    for _ in range(MAX_PROMPT_ATTEMPTS - 1):
        text = prompter(prompt)
        try:
            return parse(str(text))
        except UserError as error:
            prompt = f"{error} {_format_prompt(field)}"
    return parse(str(prompter(prompt)))
