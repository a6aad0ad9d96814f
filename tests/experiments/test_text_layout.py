from hypothesis import given
from hypothesis import strategies as st

from cubeturn.experiments.rig.text_layout import (
    MAX_LINE_CELLS,
    find_unshapeable_word,
    measure_extent,
    paginate,
    wrap_text,
)


@given(st.text(max_size=300), st.integers(1, 20), st.floats(3, 50))
def test_paginate_fits_each_page_and_preserves_every_line(text, repeat_count, height):
    lines = wrap_text(text * repeat_count)
    pages = paginate(lines, height)
    assert [line for page in pages for line in page] == lines
    assert max(measure_extent(page)[1] for page in pages) <= height + 1e-9


def test_wrap_text_preserves_paragraphs_and_brackets():
    assert wrap_text("[b]One[/b] {x}\n\nTwo\n") == ["[b]One[/b] {x}", "", "Two"]


def test_wrap_text_breaks_chinese_without_spaces():
    assert [len(line) for line in wrap_text("旋" * 40)] == [MAX_LINE_CELLS // 2, 40 - MAX_LINE_CELLS // 2]


def test_wrap_text_reverses_hebrew_characters_but_not_lines():
    first_line, second_line = wrap_text("אב " * 23 + "Q גד")
    assert first_line.startswith("Q בא")
    assert second_line == "דג"


def test_wrap_text_joins_arabic_letters():
    assert wrap_text("نعم") == ["\ufee2\ufecc\ufee7"]


def test_find_unshapeable_word_returns_only_words_that_need_shaping():
    assert find_unshapeable_word("सही नमस्ते") == "नमस्ते"
    assert find_unshapeable_word("एक दिन") == "दिन"
    assert find_unshapeable_word("सही Zoé نعم עברית 旋 ถูกต้อง") == ""
