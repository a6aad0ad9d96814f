"""Rendering a study file, with each setting's description as its comment."""

import textwrap
from collections.abc import Iterator
from typing import Any

import tomlkit
from pydantic import BaseModel
from tomlkit.items import AoT, Item, Table

from .config import StudyConfig

COMMENT_WIDTH = 100
TRAILING_SECTIONS = ("exclusions", "analysis", "markers")  # written after the tasks' sections


def render_config(config: StudyConfig) -> str:
    document = tomlkit.document()
    _add_section(document, config)
    return tomlkit.dumps(document)


def _add_section(table: Table | tomlkit.TOMLDocument, section: BaseModel, title: str = "") -> None:
    """Add the fields of `section` to `table`. A field with `examples` holds user-defined subsections."""
    _add_comment(table, " ".join((type(section).__doc__ or "").split()))
    fields = type(section).model_fields

    def get_sort_key(name: str) -> tuple[bool, ...]:
        """Sort plain settings before subsections, as TOML requires."""
        return isinstance(getattr(section, name), BaseModel), bool(fields[name].examples), name in TRAILING_SECTIONS

    for name in sorted(fields, key=get_sort_key):
        field = fields[name]
        value = getattr(section, name)
        key = field.alias or name
        table.add(tomlkit.nl())
        if isinstance(value, BaseModel):
            subsection = tomlkit.table()
            _add_section(subsection, value, key)
            table.add(key, subsection)
            continue
        _add_comment(table, field.description or "")
        if not field.examples:
            table.add(key, _to_item(value))
        elif value:
            table.add(key, _to_subsections(value))
        else:  # TOML would reject the user's subsections after an empty `name = {}`.
            for line in field.examples[0].format(section=title).splitlines():
                table.add(tomlkit.comment(f"  {line}"))


def _to_subsections(value: dict[str, dict[str, Any]] | tuple[dict[str, Any], ...]) -> Item:
    """Convert a tuple to an array of tables, and a dict to named tables."""
    if isinstance(value, tuple):
        return AoT([_to_table(settings) for settings in value])
    parent_table = tomlkit.table(is_super_table=True)
    for name, settings in value.items():
        parent_table.add(name, _to_table(settings))
    return parent_table


def _to_table(settings: dict[str, Any]) -> Table:
    """Convert nested `settings` to one table with dotted keys."""
    table = tomlkit.table()
    for path, value in _flatten_settings(settings, []):
        table.add(tomlkit.key(path), _to_item(value))
    return table


def _flatten_settings(settings: dict[str, Any], parent_path: list[str]) -> Iterator[tuple[list[str], Any]]:
    for name, value in settings.items():
        path = [*parent_path, name]
        if isinstance(value, dict) and value:
            yield from _flatten_settings(value, path)
        else:
            yield path, value


def _add_comment(table: Table | tomlkit.TOMLDocument, text: str) -> None:
    for line in textwrap.wrap(text, COMMENT_WIDTH):
        table.add(tomlkit.comment(line))


def _to_item(value: Any) -> Item:
    if isinstance(value, str):
        return tomlkit.string(value, multiline="\n" in value)
    if isinstance(value, dict):
        inline_table = tomlkit.inline_table()
        inline_table.update(value)
        return inline_table
    if isinstance(value, tuple | list):
        array = tomlkit.array()
        array.extend(map(_to_item, value))
        return array
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    item: Item = tomlkit.item(value)
    return item
