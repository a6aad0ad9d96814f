"""The report as a whole: its cohorts, its figures, degenerate data, and escaping."""

import os
import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cubeturn
from cubeturn.analysis.cohorts import analyse_cohort, build_cohorts, build_observers_table
from cubeturn.analysis.report import apa
from cubeturn.analysis.report.figures.panels import (
    MAX_INDIVIDUALS,
    create_panels,
    draw_dots,
    format_axis_label,
    render_figure,
)
from cubeturn.analysis.report.tables import tabulate_conditions
from cubeturn.analysis.statistics.results import Result
from cubeturn.analysis.tasks.towers.measures import EFFECT
from cubeturn.core.errors import UserError
from cubeturn.participants.exclusion_rules import KEEP_ALL, Exclusions
from cubeturn.participants.response_table import conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.reports import read_page_html, read_page_text, to_plain_text, write_draft_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

NO_PARTICIPANTS_WARNING = "The study has no human participants."
MARKUP_IDS = {"001": "<script>document.title='run'</script>", "002": "=1+1", "003": "{=A1}", "004": "@x $\\a$"}
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--dump-dom", "--window-size=900,1400"),
]


def list_figure_names(report):
    return {path.name for path in (report.path.parent / "figures").iterdir()}


@pytest.fixture(scope="module")
def mixed_report(tmp_path_factory, store_table, towers, build_model_trials):
    """The report of a study with each kind of observer."""
    study = cubeturn.init(tmp_path_factory.mktemp("mixed")).parent
    human_trials = towers(effect=80)
    simulated_trials = towers(1, people=5, effect=-80).assign(observer="simulated", source="net")
    robot_labels = dict.fromkeys(["observer", "source", "participant"], "robot")
    store_table(study, human_trials)
    store_table(study, simulated_trials, method="Made by an accumulator.")
    store_table(study, build_model_trials(human_trials, feature_distance=lambda items: items["picture_distance"] * 2))
    store_table(study, human_trials[:4].assign(**robot_labels, dropped_frames=[0, 0, 0, 1]))
    return write_draft_report(study, keep_all=True)


def test_results_never_pool_kinds_of_observer(mixed_report):
    effects = mixed_report.results.query("measure == 'stability_effect_ms' and subset == 'all'").set_index("observer")
    assert effects["n"].to_dict() == {"human": 8, "simulated": 5}
    assert effects.loc["human", "ci_low"] > 0 > effects.loc["simulated", "ci_high"]
    assert mixed_report.results.query("observer == 'robot'")["measure"].tolist() == ["accuracy"]


def test_findings_name_the_kind_of_observer(mixed_report):
    findings = " ".join(mixed_report.findings)
    assert "participants. Correct responses were slower" in findings
    assert "simulated observers from the model “net”. Correct responses were faster" in findings
    assert "model “net”. The model put the two towers closer together" in findings


def test_page_states_provenance_and_dropped_frames(mixed_report):
    text = read_page_text(mixed_report)
    assert "Made by an accumulator." in text
    assert "25.00% robot (1)" in text
    assert NO_PARTICIPANTS_WARNING not in text


def test_figure_files_are_named_by_task_and_observer(mixed_report):
    stems = ["overview", "people", "simulated_net", "model_net", "model_net_agreement"]
    expected_names = {f"towers_{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf")}
    assert list_figure_names(mixed_report) == expected_names


def test_page_starts_with_a_warning_when_study_has_no_participants(store_study, rotation, build_model_trials):
    model_trials = build_model_trials(rotation(), actions=1, degrees_turned=lambda items: items["angle"])
    assert f"Inputs {NO_PARTICIPANTS_WARNING}" in read_page_text(write_draft_report(store_study(model_trials)))


@pytest.mark.slow
def test_summary_has_an_example_trial_and_untested_results_are_collected(tmp_path):
    cubeturn.init(tmp_path, settings={"tasks": ["towers"], "towers": {"bank": {"pool": 96, "size": 96}}})
    cubeturn.build(tmp_path)
    cubeturn.score(tmp_path, "pixels", simulate=2)
    report = write_draft_report(tmp_path)
    summary = read_page_html(report, "opening")
    assert re.findall(r'alt="(\w+)', summary) == ["sample", "left", "right", "Block"]
    assert "<li" not in summary
    assert summary.count("<i>N</i>") == 2
    assert "too few observers" in read_page_html(report, "untested")
    assert "could not be computed" in read_page_html(report, "untested")
    assert "could not be computed" not in read_page_html(report, "task-1")
    for image_path in (tmp_path / "banks/towers/pictures").iterdir():
        image_path.write_bytes(b"")
    assert re.findall(r'alt="(\w+)', read_page_html(write_draft_report(tmp_path), "opening")) == ["Block"]


@pytest.mark.slow
def test_findings_flag_a_conclusion_that_depends_on_exclusions(store_study, towers):
    trials = towers(effect=60)
    trials.loc[1, ["rt", "correct"]] = [815, True]
    report = write_draft_report(store_study(trials))
    assert any("With no exclusions, the conclusion changes" in finding for finding in report.findings)
    assert "RT above 60 s 1 1 001 (1)" in read_page_text(report)
    assert "<td>no</td>" in read_page_html(report, "exclusions")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transform", "explanation"),
    [
        (lambda trials: trials[trials["participant"] == "001"], "One observer gives no interval or test."),
        (lambda trials: trials[trials["participant"] < "003"], "There are too few observers for a correlation."),
        (lambda trials: trials.assign(rt=1.5, correct=True), "The values do not vary, so there is no test."),
        (lambda trials: trials.assign(rt=0.1), "The rules excluded every observer."),
        (lambda trials: trials[trials["angle"] == 60], "No observer has a usable trial at two angles."),
        (lambda trials: trials.assign(pair=None), "do not say which pairs were the same"),
        (lambda trials: trials.assign(angle=np.linspace(0, 180, len(trials)) * 7 % 180), "round them to 20°"),
    ],
)
def test_page_explains_each_test_that_degenerate_data_prevent(store_study, rotation, transform, explanation):
    text = read_page_text(write_draft_report(store_study(transform(rotation(people=4)))))
    assert explanation in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.data())
def test_any_subset_of_trials_gives_an_estimate_or_a_note(rotation, towers, build_model_trials, columns, data):
    action_trials = rotation(people=3, repeats=1, task="rotation-action").assign(actions=1, final_disparity=10.0)
    all_trials = data.draw(st.sampled_from([action_trials, towers(people=3, repeats=3)]))
    row_indices = data.draw(st.sets(st.integers(0, len(all_trials) - 1), min_size=1))
    optional_columns = sorted(set(all_trials) - {"participant", "task", "observer"})
    empty_columns = data.draw(st.sets(st.sampled_from(optional_columns), max_size=2))
    human_trials = all_trials.iloc[sorted(row_indices)].assign(**dict.fromkeys(empty_columns))
    model_trials = build_model_trials(
        all_trials, actions=2, degrees_turned=90.0, feature_distance=lambda items: items.index / 9
    )
    responses = conform_table(pd.concat([human_trials, model_trials], ignore_index=True), columns)
    cohorts = build_cohorts(responses, BUNDLED_TASKS, Exclusions(min_accuracy=0))
    for cohort in cohorts:
        analyse_cohort(cohort, cohorts, 3)
        for result in cohort.results:
            assert result.note or np.isfinite(result.estimate), result
            assert "nan" not in apa.format_sentence(result).split()
    assert build_observers_table(cohorts)["trials"].sum() == len(responses)


def test_anova_is_defined_for_two_participants_at_three_angles(rotation, compute_results):
    anova = compute_results(rotation(people=2, angles=(0.0, 60.0, 120.0))).loc["angle_anova", "all"]
    assert anova[["df1", "df2", "epsilon"]].tolist() == pytest.approx([2, 2, 0.5])
    assert 0 < anova["p"] < 1


def draw_factor_levels(trials, factor, rng):
    """Return random levels of `factor`, which may be missing, and may be constant within each participant."""
    levels = list(range(1, rng.integers(1, 5)))
    if rng.integers(2) or not levels:
        levels.append(None)
    participant_levels = {participant_id: rng.choice(levels) for participant_id in trials["participant"].unique()}
    is_between = factor == "group" or rng.random() < 0.3
    values = trials["participant"].map(participant_levels) if is_between else rng.choice(levels, len(trials))
    numbers = pd.Series(values, trials.index).astype("Int64")
    return numbers if factor == "block" else numbers.astype("str")


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.integers(1, 7), st.sampled_from([0.1, 0.4, 1]))
def test_any_unbalanced_design_gives_a_report(
    rotation, towers, tmp_path_factory, store_table, seed, participant_count, fraction
):
    rng = np.random.default_rng(seed)
    simulate_trials = towers if seed % 2 else rotation
    trials = simulate_trials(people=participant_count, repeats=3).sample(frac=fraction, random_state=rng)
    for factor in ("group", "session", "hand", "block"):
        trials[factor] = draw_factor_levels(trials, factor, rng)
    study = cubeturn.init(tmp_path_factory.mktemp("unbalanced")).parent
    store_table(study, trials, factors=["hand"])
    metadata = trials[["participant"]].drop_duplicates()
    metadata.assign(age=rng.integers(20, 24, len(metadata))).to_csv(study / "people.csv", index=False)
    cubeturn.import_data(study, people=study / "people.csv")
    report = write_draft_report(study, by=["age"] if seed % 3 else [])
    assert (report.results["estimate"].notna() | (report.results["note"] != "")).all()
    assert not report.results.duplicated(["measure", "subset"]).any()
    assert not re.search(r"\bnan\b|\bNone\b", read_page_text(report))


@pytest.fixture(scope="module")
def markup_report(tmp_path_factory, store_table, rotation, build_model_trials):
    """A report, with encoded figures, whose participant ids and model name hold markup and formulas."""
    study = cubeturn.init(tmp_path_factory.mktemp("markup") / "study").parent
    trials = rotation(people=6).replace({"participant": MARKUP_IDS})
    trials.loc[trials["participant"].isin(MARKUP_IDS.values()), "rt"] = 0.1  # The page lists excluded ids.
    store_table(study, trials)
    store_table(study, build_model_trials(trials, name="<b>$\\x$/../net"))
    return cubeturn.report(study)


@pytest.mark.slow
def test_tables_store_formulas_as_text(markup_report):
    report_directory = markup_report.path.parent
    assert "'=1+1" in set(pd.read_csv(report_directory / "trials.csv")["participant"])
    workbook = openpyxl.load_workbook(report_directory / "results.xlsx")
    assert set(MARKUP_IDS.values()) <= {cell.value for cell in workbook["observers"]["A"]}
    assert not any(cell.data_type == "f" for sheet in workbook for row in sheet.iter_rows() for cell in row)


@pytest.mark.slow
def test_page_renders_standalone_in_a_browser_with_markup_escaped(markup_report, require_resource, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require_resource(browser, "Chromium is not installed")
    page_path = markup_report.path.copy_into(tmp_path)
    screenshot_path = tmp_path / "page.png"
    command = [browser, *CHROMIUM_FLAGS, f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={screenshot_path}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command.append(page_path.as_uri())
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    assert "<title>study: cubeturn report</title>" in dom
    assert "<script" not in dom
    assert "&lt;script&gt;" in dom
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', dom))
    pixels = np.asarray(Image.open(screenshot_path).convert("RGB"), int)
    is_orange = np.abs(pixels - (0xD5, 0x5E, 0)).sum(axis=2) < 30
    assert is_orange.sum() > 100, "The first figure's mirror line is missing."


@pytest.mark.slow
def test_repeated_report_has_identical_results_and_no_stale_figures(store_study, towers, rotation, store_table):
    study = store_study(towers(people=3))
    results_path = write_draft_report(study).path.with_name("results.csv")
    expected_results = results_path.read_bytes()
    rotation_path = store_table(study, rotation(people=3))
    assert "rotation_people.pdf" in list_figure_names(write_draft_report(study))
    rotation_path.unlink()
    rotation_path.with_suffix(".json").unlink()
    (study / "report" / "figures" / "towers_people_edited.png").touch()
    stems = {name.partition(".")[0] for name in list_figure_names(write_draft_report(study))}
    assert results_path.read_bytes() == expected_results
    assert stems == {"towers_overview", "towers_people", "towers_people_edited"}


def test_report_rejects_a_study_without_test_trials(store_study, towers):
    with pytest.raises(UserError, match="no responses yet"):
        cubeturn.report(store_study())
    with pytest.raises(UserError, match="only practice"):
        cubeturn.report(store_study(towers().assign(practice=True)))


def test_report_rejects_an_excluded_id_that_has_no_data(store_study, towers):
    study = store_study(towers())
    (study / "study.toml").write_text('[exclusions]\nparticipants = ["1"]')
    with pytest.raises(UserError, match="names '1', who has no data"):
        cubeturn.report(study)


def test_condition_table_lists_same_pairs_first_with_angles_in_degrees(rotation, columns):
    responses = conform_table(rotation(people=2, angles=(0.0, 60.0)), columns)
    [cohort] = build_cohorts(responses, BUNDLED_TASKS, KEEP_ALL)
    analyse_cohort(cohort, [cohort], None)
    table = tabulate_conditions("", cohort, cohort.details)
    assert [row[0] for row in table.rows] == ["same 0°", "same 60°", "mirror 0°", "mirror 60°"]
    assert {len(row) for row in table.rows} == {len(table.header)}


def test_format_sentence_follows_apa_style():
    test = {"test": "t", "statistic": -2.2624, "df1": 9, "effect_size": -0.715, "bf10": 1.7}
    result = Result(EFFECT, "stable", -31.24, -62.47, -0.01, 0.04999, 10, **test, lead="With stable samples")
    assert to_plain_text(apa.format_sentence(result)) == (
        "With stable samples, correct responses were faster when the distractor had the sample's stability, "
        "M = −31.2 ms, 95% CI [−62.5, 0.0], t(9) = −2.26, p < .05, dz = −0.71, BF10 = 1.70, N = 10."
    )


@pytest.mark.parametrize(("noun", "unit", "expected"), [("d′", "", "d′"), ("the slope", "ms/deg", "Slope (ms/°)")])
def test_format_axis_label_adds_a_unit_only_if_set(noun, unit, expected):
    assert format_axis_label(noun, unit) == expected


@pytest.mark.parametrize("value_count", [MAX_INDIVIDUALS, MAX_INDIVIDUALS + 1])
def test_caption_states_subsampling_only_above_max_individuals(value_count):
    figure, [panel] = create_panels("", 1)
    draw_dots(panel, {"": pd.Series(range(value_count), dtype=float)}, "", "")
    assert len(panel.collections[0].get_offsets()) == MAX_INDIVIDUALS
    assert ("at most 200" in render_figure(figure, "", "").caption) == (value_count > MAX_INDIVIDUALS)
