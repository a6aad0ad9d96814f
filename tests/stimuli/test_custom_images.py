import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cubeturn
from cubeturn.api.robot import run_robot
from cubeturn.core.errors import UserError
from cubeturn.stimuli.banks.balance import find_confounds, tabulate_balance
from cubeturn.stimuli.banks.bank import Bank
from cubeturn.stimuli.banks.build import build_bank
from cubeturn.stimuli.custom.sources import Source
from cubeturn.stimuli.rotated.design import RotationDesign
from cubeturn.stimuli.towers.design import TowerDesign
from cubeturn.tasks.registry import BUNDLED_TASKS

VALID_CONDITIONS = """left,right,pair,angle
a.png,b.png,same,50
b.png,c.png,mirror,50
c.png,é d.png,same,100
é d.png,a.png,mirror,100
"""


def load_pixels(path):
    return Source("", path=path).load_pixels()


@pytest.fixture
def study(tmp_path):
    (tmp_path / "stim").mkdir()
    for seed, name in enumerate(["a", "b", "c", "é d"]):
        pixels = np.random.default_rng(seed).permutation(np.arange(240, dtype=np.uint8)).reshape(12, 20)
        Image.fromarray(np.pad(pixels, 1, constant_values=9)).save(tmp_path / "stim" / f"{name}.png")
    return tmp_path


def build_custom_bank(study, text, task="rotation", encoding="utf-8", **settings):
    (study / "list.csv").write_bytes(text.encode(encoding))
    design = {"rotation": RotationDesign, "towers": TowerDesign}[task]
    return build_bank(
        study, BUNDLED_TASKS[task], design(**{"pictures": "stim", "conditions": "list.csv", **settings}), 1
    )


def test_conditions_file_becomes_a_bank(study):
    bank = build_custom_bank(study, VALID_CONDITIONS)
    test_trials = bank.trials[~bank.trials["practice"]]
    assert test_trials["answer"].tolist() == ["same", "mirror"] * 2
    assert test_trials["angle"].tolist() == [50, 50, 100, 100]
    assert np.array_equal(
        Image.open(bank.get_image_path(test_trials["right"][2])).convert("L"), Image.open(study / "stim/é d.png")
    )
    assert bank.background == (9, 9, 9)
    assert bank.trials["trial_id"].is_unique
    assert find_confounds(bank) == []
    assert tabulate_balance(bank).to_numpy().tolist() == [[50, 1, 1], [100, 1, 1]]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (VALID_CONDITIONS.replace(",", ";").replace("\n", "\r\n"), {"encoding": "cp1252"}),
        (VALID_CONDITIONS.replace("a.png", "C:\\lab\\Stim\\A.PNG").replace("b.png", "./stim/b.png"), {}),
        (VALID_CONDITIONS.replace("é", "e\u0301"), {"pictures": ".\\stim"}),
        (VALID_CONDITIONS.replace("left,right,pair,angle", "Left Image,imgRight,Condition,Rotation"), {}),
        (VALID_CONDITIONS.replace("mirror", "Different").replace("100", "260°").replace("50", "-50"), {}),
        (
            VALID_CONDITIONS.replace("left", "A")
            .replace("pair", "corrAns")
            .replace("same", "/")
            .replace("mirror", "z"),
            {"columns": {"left": "a"}, "values": {"same": "/", "mirror": "Z"}},
        ),
    ],
)
def test_conditions_file_variants_give_the_same_bank(study, text, settings):
    assert build_custom_bank(study, VALID_CONDITIONS).hash == build_custom_bank(study, text, **settings).hash


def test_workbook_gives_the_same_bank(study):
    expected = build_custom_bank(study, VALID_CONDITIONS).hash
    pd.read_csv(study / "list.csv").to_excel(study / "list.xlsx", index=False)
    assert build_custom_bank(study, "", conditions="list.xlsx").hash == expected


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (VALID_CONDITIONS.replace("c.png,mirror", "x.png,mirror"), {}, "row 3, column right: 'x.png' is not an image"),
        (VALID_CONDITIONS.replace("c.png,mirror", "other/c.png,mirror"), {}, "'other/c.png' is not an image"),
        (VALID_CONDITIONS.replace("c.png,mirror", "../list.csv,mirror"), {}, "is not an image"),
        (
            VALID_CONDITIONS.replace("same", "1").replace("mirror", "0"),
            {},
            "row 2, column pair: '1' is neither same nor mirror",
        ),
        (VALID_CONDITIONS.replace("same,100", "same,"), {}, "row 4, column angle: '' is not a number"),
        (VALID_CONDITIONS.replace("angle", "winkel"), {}, "no column 'angle'"),
        (VALID_CONDITIONS.replace("mirror", "same"), {}, "both answers"),
        (VALID_CONDITIONS + "a.png,b.png,mirror,50\n", {}, "both as a same and as a mirror"),
        (VALID_CONDITIONS.replace("0\n", "0,=1+1\n").replace("angle", "angle,object"), {}, "must start with a letter"),
        ("left,right,pair,angle\n", {}, "lists no trials"),
        (VALID_CONDITIONS, {"columns": {"lfet": "left"}}, "'lfet' in columns is not a known name"),
        (VALID_CONDITIONS.replace("50", "0.873").replace("100", "1.745"), {}, "seems to be in radians"),
        (VALID_CONDITIONS + "a.png,b.png,same,150\n", {}, "would look the same at different angles"),
        (VALID_CONDITIONS + "a.png,a.png,same,150\n", {}, "would look the same at different angles"),
        (VALID_CONDITIONS + "a.png,a.png,mirror,0\n", {}, "is both images of a mirror trial"),
        (
            VALID_CONDITIONS.replace("0\n", "0,90\n").replace("angle", "angle,targetOri"),
            {},
            "which in PsychoPy rotates an image",
        ),
        (VALID_CONDITIONS, {"pictures": "nowhere"}, "no directory"),
        (VALID_CONDITIONS, {"conditions": "trials/rotation.csv"}, "build overwrites"),
        (VALID_CONDITIONS, {"conditions": ""}, "named like 01_50.jpg"),
    ],
)
def test_invalid_conditions_raise_and_leave_no_bank(study, text, settings, message):
    with pytest.raises(UserError, match=message):
        build_custom_bank(study, text, **settings)
    assert not (study / "banks" / "rotation").exists()


def test_damaged_image_is_rejected_by_name(study):
    (study / "stim" / "b.png").write_bytes((study / "stim" / "b.png").read_bytes()[:100])
    with pytest.raises(UserError, match=r"b\.png cannot be read"):
        build_custom_bank(study, VALID_CONDITIONS)


def test_confounded_conditions_are_reported(study):
    text = VALID_CONDITIONS.replace("mirror,100", "same,100") + "b.png,a.png,same,0\nc.png,a.png,mirror,0\n"
    assert find_confounds(build_custom_bank(study, text))[1:] == ["Every trial with angle 100° has pair same."]


def test_brightness_confound_is_reported(study):
    for name in ("c", "a"):  # The right images of the mirror trials.
        Image.open(study / "stim" / f"{name}.png").point(lambda level: level // 4).save(study / "stim" / f"{name}.png")
    assert any(
        "Brightness of the right image" in line for line in find_confounds(build_custom_bank(study, VALID_CONDITIONS))
    )


def test_custom_towers_derive_correct_response_from_images(study):
    (study / "stim" / "copy.png").write_bytes((study / "stim" / "b.png").read_bytes())
    text = "sample,left,right,practice\na.png,a.png,b.png,0\nb.png,c.png,copy.png,0\nc.png,c.png,a.png,yes\n"
    bank = build_custom_bank(study, text, "towers")
    assert bank.trials["answer"].tolist() == ["left", "right", "left"]
    assert bank.trials["practice"].tolist() == [False, False, True]
    assert tabulate_balance(bank)[["left", "right"]].to_numpy().tolist() == [[1, 1]]
    assert find_confounds(bank) == []
    with pytest.raises(UserError, match="row 3, column sample"):
        build_custom_bank(study, text.replace("copy", "a"), "towers")


def test_source_applies_bit_depth_transparency_and_orientation(tmp_path):
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "phone.jpg", exif=exif)
    assert (load_pixels(tmp_path / "deep.png") == 0x40).all()
    assert (load_pixels(tmp_path / "clear.png") == 255).all()
    assert load_pixels(tmp_path / "phone.jpg").shape == (4, 2, 3)


def test_ganis_kievit_file_names_need_no_conditions_file(tmp_path, shared_data):
    bank = build_bank(
        tmp_path, BUNDLED_TASKS["rotation"], RotationDesign(pictures=str(shared_data / "ganis-kievit" / "images")), 1
    )
    trial = bank.trials.set_index("trial_id").loc["02_150_R"]
    assert (trial["pair"], trial["angle"], trial["object"]) == ("mirror", 150, "02")
    assert tabulate_balance(bank)[["same", "mirror"]].to_numpy().tolist() == [[2, 2]] * 4
    assert find_confounds(bank) == []


def test_ori_column_rotates_images(tmp_path):
    shutil.copytree(Path(__file__).parent / "data" / "turned-at-run-time", tmp_path / "stim")
    design = RotationDesign(conditions="stim/conditions.csv", values={"same": "n", "mirror": "m"})
    bank = build_bank(tmp_path, BUNDLED_TASKS["rotation"], design, 1)
    assert set(bank.trials["axis"]) == {"plane"} and find_confounds(bank) == []

    def subtract_background(image):
        return np.asarray(image.convert("L"), float) - bank.background[0]

    for trial in bank.test_trials.query("pair == 'same'").itertuples():
        left = bank.load_image(trial.left)
        right = bank.load_image(trial.right)
        clockwise, anticlockwise = (
            subtract_background(left.rotate(sign * trial.angle, fillcolor=bank.background)) for sign in (-1, 1)
        )
        assert np.abs(clockwise - subtract_background(right)).sum() < 0.2 * np.abs(subtract_background(right)).sum()
        assert (
            trial.angle in (0, 180)
            or np.abs(anticlockwise - subtract_background(right)).sum() > 0.5 * np.abs(subtract_background(right)).sum()
        )
        left_mass, right_mass = (np.abs(subtract_background(image)).sum() for image in (left, right))
        assert right_mass == pytest.approx(left_mass, rel=0.03)  # Nothing is clipped.


def test_ambiguous_ori_column_is_rejected(study):
    text = "left,right,pair,angle,rightOri\na.png,b.png,same,50,50\na.png,c.png,mirror,100,100\n"
    with pytest.raises(UserError, match="may be rotated already"):
        build_custom_bank(study, text)
    assert build_custom_bank(study, text, columns={"right_ori": "@none"}).load_image("pictures/00001.png").size == (
        22,
        14,
    )


def test_edited_conditions_file_makes_the_bank_stale(study):
    design = RotationDesign(pictures="stim", conditions="list.csv")
    build_custom_bank(study, VALID_CONDITIONS)
    Bank.open_current(study, BUNDLED_TASKS["rotation"], design, 1)
    (study / "list.csv").write_text(VALID_CONDITIONS.replace("50", "40"), "utf-8")
    with pytest.raises(UserError, match=r"built before the study changed \(list.csv\)"):
        Bank.open_current(study, BUNDLED_TASKS["rotation"], design, 1)


def test_oversized_image_is_rejected_before_decoding(study):
    Image.new("1", (8000, 7000)).save(study / "stim" / "b.png")
    with pytest.raises(UserError, match="over the limit of 50 megapixels"):
        build_custom_bank(study, VALID_CONDITIONS)


def test_negligible_brightness_difference_is_not_reported(study):
    """A brightness difference of 0.1% is negligible, even if it is perfectly consistent."""
    for name in ("a", "b", "c", "é d"):
        pixels = np.full((40, 40), 200, np.uint8)
        pixels[5, ord(name[0]) % 9 : 10 + 2 * (name in "ac")] = 190
        Image.fromarray(pixels).save(study / "stim" / f"{name}.png")
    assert find_confounds(build_custom_bank(study, VALID_CONDITIONS)) == []


@pytest.mark.slow
def test_custom_columns_reach_trials_but_not_default_export(study):
    original_hash = build_custom_bank(study, VALID_CONDITIONS).hash
    rows = VALID_CONDITIONS.replace(",100", ",260").splitlines()
    extras = ["Difficulty,RT,code", "easy,=1+1,007", "hard,,008", "easy,x,009", "hard,y,010"]
    assert build_custom_bank(study, "\n".join(map(",".join, zip(rows, extras, strict=True)))).hash == original_hash
    quick_settings = {
        "practice_trials": 0,
        "fixation": 0,
        "interval": 0,
        "bank": {"pictures": "stim", "conditions": "list.csv"},
    }
    cubeturn.init(study, settings={"tasks": ["rotation"], "rotation": quick_settings})
    run_robot(study)
    for file in study.glob("participants/*/*"):  # Relabel the robot's run as a participant's.
        text = file.read_text().replace('"observer": "robot"', '"observer": "human"').replace(",robot,", ",human,", 99)
        file.write_text(re.sub(r'"sha256": "\w+",', "", text))
    trials = cubeturn.report(study, keep_all=True, by="difficulty").trials.sort_values("trial_id")
    assert trials["angle_unfolded"].tolist() == [50, 50, 260, 260] and trials["angle"].max() == 100
    assert trials["difficulty"].tolist() == ["easy", "hard"] * 2 and trials["code"].iloc[0] == "007"
    assert "'=1+1" in (study / "report" / "trials.csv").read_text() and "conditions_rt" in trials
    for name, include in [("default", []), ("included", ["difficulty"])]:
        cubeturn.export(study, study / name, include=include)
        [table] = (study / name).rglob("*_beh.tsv")
        assert {"difficulty", "code", "angle_unfolded"} & set(table.read_text().split()) == set(include)
