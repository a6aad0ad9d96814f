"""Tables with a row for each item and a column for each participant, and trials that showed the study's bank."""

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError

ANSWERS = ["stable", "unstable"] * 5
RESPONSES = pd.DataFrame(
    np.random.default_rng(0).choice(["stable", "unstable"], (10, 5)), columns=[f"P{n}" for n in range(5)]
)
ITEMS = pd.DataFrame({"trial_id": [f"tower{n}" for n in range(10)], "stability": ANSWERS})
NUMBERED_RESPONSES = RESPONSES.set_axis(range(1, 6), axis="columns")
CODED_OPTIONS = {"values": {"unstable": "1", "stable": "0"}}
FORMATS = {
    "plain": (lambda path: ITEMS.join(RESPONSES).to_csv(path, index=False), {}),
    "numeric ids": (lambda path: ITEMS.join(NUMBERED_RESPONSES).to_csv(path, index=False), {}),
    "pandas' row numbers": (lambda path: ITEMS.join(RESPONSES).to_csv(path), {}),
    "R's row names": (
        lambda path: ITEMS.join(RESPONSES).set_index("trial_id").rename_axis(None).to_csv(path, sep=";"),
        {},
    ),
    "other columns": (lambda path: ITEMS.join(RESPONSES).assign(note="x").to_csv(path, index=False), {"wide": "P*"}),
    "no ids": (lambda path: ITEMS[["stability"]].join(RESPONSES).to_csv(path, index=False), {}),
    "item table by position": (
        lambda path: (NUMBERED_RESPONSES == "unstable").astype(float).to_csv(path),
        CODED_OPTIONS | {"items": ITEMS},
    ),
    "no header": (
        lambda path: (RESPONSES == "unstable").astype(int).to_csv(path, index=False, header=False),
        CODED_OPTIONS | {"items": ITEMS},
    ),
    "item table by id": (
        lambda path: ITEMS[["trial_id"]].join(RESPONSES).to_csv(path, index=False),
        {"items": ITEMS[::-1]},
    ),
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_wide_import_gives_the_same_trials_for_each_format(tmp_path, format_name):
    write_table, options = FORMATS[format_name]
    write_table(tmp_path / "wide.csv")
    if "items" in options:
        options["items"].to_csv(tmp_path / "items.csv", index=False)
        options = options | {"items": tmp_path / "items.csv"}
    trials = cubeturn.import_data(tmp_path / "study", tmp_path / "wide.csv", **{"wide": "*"} | options).trials
    assert trials["response"].tolist() == RESPONSES.T.to_numpy().ravel().tolist()
    assert trials["answer"].tolist() == ANSWERS * 5
    assert trials["participant"].nunique() == 5
    assert trials["trial_id"].nunique() == 10
    assert trials["rt"].isna().all()
    assert set(trials["outcome"]) == {"answered"}
    assert not (tmp_path / "study" / "imports.json").exists()


def test_wide_import_skips_an_empty_cell_and_names_the_row_of_an_unknown_value(tmp_path):
    table = ITEMS.join(RESPONSES)
    table.loc[3, "P1"] = ""
    table.loc[6, "P4"] = "maybe"
    table.to_csv(tmp_path / "wide.csv", index=False)
    with pytest.raises(UserError, match=r"'maybe'; first in wide.csv, row 8"):
        cubeturn.import_data(tmp_path / "study", tmp_path / "wide.csv", wide="*")
    imported = cubeturn.import_data(tmp_path / "study", tmp_path / "wide.csv", wide="*", values={"invalid": "maybe"})
    assert len(imported.trials) == 49
    assert "1 empty cell" in imported.describe()
    assert cubeturn.withdraw(tmp_path / "study", "P2")
    assert len(cubeturn.responses(tmp_path / "study")) == 39


@pytest.mark.slow
def test_import_with_bank_fills_conditions_and_links_items(tmp_path):
    study = cubeturn.init(tmp_path / "study", "stability", {"stability": {"bank": {"size": 64, "pool": 20}}}).parent
    pool = cubeturn.build(study)[0].bank.test_trials
    source_table = pd.DataFrame({"participant": ["a", "b", "c"]}).merge(pool[["trial_id"]], how="cross")
    source_table = source_table.assign(
        response=np.random.default_rng(0).choice(ANSWERS, 60), rt=np.random.default_rng(1).uniform(0.5, 2, 60)
    )
    source_table.replace("t0003", "t9999").to_csv(tmp_path / "online.csv", index=False)
    with pytest.raises(UserError, match="the stability bank has no item 't9999'"):
        cubeturn.import_data(study, tmp_path / "online.csv", bank="stability")
    source_table.to_csv(tmp_path / "online.csv", index=False)
    trials = cubeturn.import_data(study, tmp_path / "online.csv", bank="stability").trials
    for name in ("answer", "margin", "tower_width", "tower_blocks"):
        assert trials[name].tolist() == pool[name].tolist() * 3
    cubeturn.score(study, "physics")
    results = cubeturn.report(study).results.query("measure == 'item_response_r'")
    assert results[["subset", "n"]].values.tolist() == [["p_fall", 20], ["the truth", 20], ["tower_width", 20]]


@pytest.mark.slow
def test_parity_import_keeps_the_sign_of_the_angle(tmp_path):
    rng = np.random.default_rng(0)
    angles = [0, 60, 120, 180, 240, -60]
    source_table = pd.DataFrame({"participant": np.repeat(list("abcdef"), 48), "angle": angles * 48, "correct": 1})
    source_table["parity"] = (["Normal"] * 6 + ["mirrored"] * 6) * 24
    signed_angles = source_table["angle"].replace(240, -120)
    mirrored = source_table["parity"] == "mirrored"
    is_clockwise_mirrored = signed_angles.between(1, 179) & mirrored
    rts_ms = (
        600
        + 3 * signed_angles.abs()
        + 100 * mirrored
        + 90 * is_clockwise_mirrored
        + rng.normal(0, 20, len(source_table))
    )
    source_table.assign(rt=rts_ms / 1000).to_csv(tmp_path / "letters.csv", index=False)
    trials = cubeturn.import_data(tmp_path / "study", tmp_path / "letters.csv").trials
    assert set(trials["task"]) == {"parity"}
    assert trials["signed_angle"].tolist() == signed_angles.tolist()
    results = cubeturn.report(tmp_path / "study").results.query("subset == 'all'").set_index("measure")["estimate"]
    expected = {
        "slope_ms_per_deg": 3,
        "mirror_minus_normal_ms": 130,
        "clockwise_minus_anticlockwise_ms": 45,
        "direction_by_answer_ms": 90,
    }
    assert results[list(expected)].to_dict() == pytest.approx(expected, rel=0.15)
