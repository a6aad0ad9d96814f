"""An import that would lose rows or give a wrong finding is rejected, with a hint that leads to the correct result."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import cubeturn
from cubeturn import UserError
from cubeturn.core.messages import use_shell_syntax
from tests.support.imported_trials import compute_slope

SLOPE = pytest.approx(5.124, abs=0.0005)  # of plain.csv, in ms/deg


@pytest.fixture
def plain(inputs):
    return pd.read_csv(inputs / "plain.csv")


@pytest.fixture
def get_error(study):
    def import_file(path, **options):
        with use_shell_syntax(), pytest.raises(UserError) as error:
            cubeturn.import_data(study, path, **options)
        assert not study.exists()
        return str(error.value)

    return import_file


def save_workbook(path, **tables):
    with pd.ExcelWriter(path) as writer:
        for title, table in tables.items():
            table.to_excel(writer, sheet_name=title, index=False)
    return path


def test_unescaped_quotes_are_named_by_row(inputs, get_error, study, write):
    assert "broken quotation in rows 12 to 42" in get_error(inputs / "psychopy-quote.csv")
    corrected = write((inputs / "psychopy-quote.csv").read_text("utf-8").replace('"', ""))
    trials = cubeturn.import_data(study, corrected).trials
    assert len(trials) == 192
    assert compute_slope(trials) == SLOPE


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(("column_index", "last_row"), [(0, 4), (0, 30), (5, 4), (5, 30)])
def test_import_rejects_unbalanced_quotes_that_join_rows(plain, write, get_error, delimiter, column_index, last_row):
    plain.insert(column_index, "typed", "ok")
    plain.loc[[3, last_row], "typed"] = ['"too hard', '24"']
    lines = [delimiter.join(map(str, row)) for row in [plain.columns, *plain.to_numpy()]]
    assert f"rows 5 to {last_row + 2}" in get_error(write("\n".join(lines)))


@pytest.mark.parametrize(
    "text", ["Look, think, rotate, decide, press, relax\nReady?", "one\n2\nthree", '{"a": 1,\n"b": 2}']
)
@pytest.mark.parametrize("column_index", [0, 2, 5])
def test_quoted_text_may_span_lines(plain, write, study, text, column_index):
    plain.insert(column_index, "message", text)
    assert len(cubeturn.import_data(study, write(plain)).trials) == 192


def test_second_worksheet_with_an_extra_column_is_an_error(inputs, get_error):
    assert "sheets 'spring' and 'autumn'" in get_error(inputs / "two-worksheets.xlsx")


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.drop(columns="pair"),
        lambda table: table.rename(columns=str.upper),
        lambda table: table.set_axis(["VP", "Winkel", "Paar", "Zeit", "Richtig"], axis="columns"),
        lambda table: table[:1],
    ],
)
def test_second_worksheet_of_trials_is_an_error(plain, tmp_path, get_error, transform):
    path = save_workbook(tmp_path / "lab.xlsx", first=plain[:144], second=transform(plain[144:]))
    assert "sheets 'first' and 'second'" in get_error(path)


def test_worksheets_of_participants_and_summaries_are_named_and_skipped(plain, tmp_path, study):
    participants = pd.DataFrame({"participant": plain["participant"].unique(), "sex": [0, 1] * 3, "age": 20})
    means = plain.groupby(["participant", "angle"], as_index=False)["rt"].mean()
    path = save_workbook(tmp_path / "lab.xlsx", participants=participants, trials=plain, means=means)
    imported = cubeturn.import_data(study, path)
    assert len(imported.trials) == 192
    assert "sheet 'means' (24 rows) was not read" in imported.describe()


def test_matlab_structs_with_the_same_field_name_are_separate_tables(tmp_path, get_error):
    savemat(tmp_path / "lab.mat", {name: {"trials": np.ones((6, 5))} for name in ("s1", "s2")})
    assert "several tables (s1.trials, s2.trials)" in get_error(tmp_path / "lab.mat")


@pytest.mark.parametrize("rt_unit", ["s", "ms"])
def test_lost_decimal_points_are_named_in_either_unit(inputs, get_error, rt_unit):
    message = get_error(inputs / "lost-decimal-point.csv", rt_unit=rt_unit)
    assert "row 2 (and 64 more): '1032'" in message
    assert "decimal point" in message
    assert "--rt-unit" not in message


def test_restored_decimal_points_give_the_expected_slope(inputs, write, study):
    table = pd.read_csv(inputs / "lost-decimal-point.csv", sep=";")
    table["rt"] = table["rt"].mask(table["rt"] >= 1000, table["rt"] / 1000)
    assert compute_slope(cubeturn.import_data(study, write(table)).trials) == pytest.approx(4.099, abs=0.0005)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda rt: rt.mask(rt > 0.5, (rt * 1000).round()), "decimal point"),
        (lambda rt: rt.mask(rt.index == 5, 1032), "decimal point"),
        (lambda rt: rt.mask(rt.index % 32 >= 16, rt * 1000 + 0.5), "mixes seconds and milliseconds"),
        (lambda rt: rt.mask(rt.index == 5, 999), "--value rt.timeout=999"),
        (lambda rt: rt.mask(rt.index == 5, 99), "--value rt.timeout=99"),
        (lambda rt: (rt + 0.5).cumsum() + 300, "clock times"),
        (lambda rt: (rt + 0.5).cumsum().to_numpy()[::-1], "clock times"),
        (lambda rt: (rt + 1).groupby(rt.index // 16).cumsum(), "clock times"),
        (lambda rt: rt * 0, "--column rt=@none"),
    ],
)
def test_implausible_rts_are_named_by_cause(plain, write, get_error, corrupt, cause):
    message = get_error(write(plain.assign(rt=corrupt(plain["rt"]))))
    assert cause in message
    assert "Add --rt-unit" not in message


def test_clock_times_give_rts_when_the_onset_is_subtracted(inputs, plain, write, get_error, study):
    assert "clock times" in get_error(inputs / "cumulative-rt.csv")
    table = pd.read_csv(inputs / "cumulative-rt.csv")
    assert "clock times" in get_error(write(table.assign(rt=table["rt"] * 1000)), rt_unit="ms")
    path = write(table.assign(onset=table["rt"] - plain["rt"]))
    assert compute_slope(cubeturn.import_data(study, path, columns={"rt": "rt-onset"}).trials) == SLOPE


@pytest.mark.parametrize(
    ("transform", "rt_unit"),
    [
        (lambda table: table.sort_values(["participant", "rt"]), "s"),
        (lambda table: table.assign(rt=table["rt"] * 10).sort_values("rt"), "s"),
        (lambda table: table.assign(rt=table["rt"].mask(table.index == 5, 815.273)), "s"),
        (lambda table: table.assign(rt=(table["rt"] * 1000).round().mask(table.index < 5, 2)), "ms"),
        (lambda table: table.assign(correct=table["correct"].mask(table["participant"] == "p1", 0)), "s"),
    ],
)
def test_unusual_but_valid_trials_are_imported(plain, write, study, transform, rt_unit):
    assert len(cubeturn.import_data(study, write(transform(plain)), rt_unit=rt_unit).trials) == 192


@pytest.mark.parametrize("separator", ",.")
def test_milliseconds_may_have_thousands_separators(plain, write, study, separator):
    milliseconds = (plain["rt"] * 1000).map("{:,.0f}".format).str.replace(",", separator)
    trials = cubeturn.import_data(study, write(plain.assign(rt=milliseconds)), rt_unit="ms").trials
    assert trials["rt"].tolist() == plain["rt"].tolist()


def test_all_zero_correctness_is_scored_from_the_responses(inputs, get_error, study):
    path = inputs / "all-keys-corr-zero.csv"
    message = get_error(path, columns={"rt": "resp.rt", "correct": "resp.corr"})
    assert "'resp.corr' marks every trial" in message
    assert "--column correct=@none --column response=NAME" in message
    columns = {"rt": "resp.rt", "correct": "@none", "response": "resp.keys"}
    trials = cubeturn.import_data(study, path, columns=columns, values={"same": "s", "mirror": "m"}).trials
    assert round(trials["correct"].mean(), 4) == 0.9271
    assert compute_slope(trials) == SLOPE


def test_column_of_errors_or_of_answers_is_not_accuracy(plain, write, get_error, study):
    answers = plain.assign(correct=(plain["pair"] == "same").astype(int))
    assert "seems to hold the correct answer" in get_error(write(answers))
    path = write(plain.assign(correct=1 - plain["correct"]))
    assert "seems to mark errors" in get_error(path)
    assert compute_slope(cubeturn.import_data(study, path, values={"correct": "0", "incorrect": "1"}).trials) == SLOPE


def test_labels_that_contradict_the_images_are_an_error(inputs, get_error, study):
    path = inputs / "same-means-different.csv"
    message = get_error(path, columns={"pair": "same"}, values={"same": "y", "mirror": "n"})
    assert "'same' is read as mirror, but 'left_pic' and 'right_pic' name the same image" in message
    imported = cubeturn.import_data(study, path, columns={"pair": "same"}, values={"same": "n", "mirror": "y"})
    assert compute_slope(imported.trials) == SLOPE


def test_labels_that_contradict_one_image_name_are_an_error(plain, write, get_error):
    images = plain["pair"].map({"same": "stimuli/1_Mirrored.png", "mirror": "stimuli/1.png"})
    assert "the image name in 'image' says otherwise" in get_error(write(plain.assign(image=images)))


def test_images_flipped_at_run_time_or_on_both_sides_are_valid(plain, write, study):
    at_run_time = plain[:96].assign(left="g.png", right="g.png")
    both_sides = plain[96:].assign(
        left="g_flip.png", right=plain["pair"].map({"same": "g_flip.png", "mirror": "g.png"})
    )
    assert len(cubeturn.import_data(study, [write(at_run_time, "a.csv"), write(both_sides, "b.csv")]).trials) == 192


@pytest.mark.parametrize("indices", [(1, 7, 13, 20), (1, 2, 3, 4), (20, 3, 11, 8)])
@pytest.mark.parametrize("name_format", ["shapes2/obj7_{}_a.png", "{}"])
def test_index_in_the_angle_column_is_an_error_with_a_working_hint(
    plain, write, get_error, study, indices, name_format
):
    by_angle = dict(zip((0, 60, 120, 180), indices, strict=True))
    path = write(plain.assign(angle=plain["angle"].map(by_angle), shown=plain["angle"].map(name_format.format)))
    message = get_error(path)
    assert re.search(r"'angle' holds .* an index, while 'shown' holds angles from 0 to 180", message)
    arguments = shlex.split(re.search(r"To read those, add (.*)\. To specify", message)[1])
    trials = cubeturn.import_data(study, path, columns=arguments[1:2], patterns=arguments[3:]).trials
    assert compute_slope(trials) == SLOPE


def test_interval_levels_keep_their_brackets(plain, write, study):
    bands = plain["participant"].map({"p1": "[5,8)", "p2": "[8,11]", "p3": "[12, 14]", "p4": "['adult']"})
    trials = cubeturn.import_data(study, write(plain.assign(band=bands)), factors=["band"]).trials
    assert trials["band"].dropna().unique().tolist() == ["[5,8)", "[8,11]", "[12, 14]", "adult"]
