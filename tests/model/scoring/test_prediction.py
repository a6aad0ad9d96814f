import pandas as pd
import pytest
from PIL import Image, ImageOps

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.registry import load_observer
from cubeturn.stimuli.image_io import load_opaque_image


@pytest.fixture
def write_table(study):
    """Return a function that writes 16 of a bank's trials as a table of paths, and returns its path and the trials."""

    def write(task, columns, **options):
        path = study / "banks" / task / "table.csv"
        trials = pd.read_csv(study / "trials" / f"{task}.csv")[:16]
        trials = trials.assign(id="007", response="human", offset=-60, note="=1+1")
        trials[columns].to_csv(path, index=False, **options)
        return path, trials

    return write


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "columns"), [("rotation", ["left", "right"]), ("towers", ["sample", "left", "right"])]
)
def test_predict_adds_responses_and_preserves_other_columns(write_table, tmp_path, model, columns):
    path, trials = write_table(model, ["id", "response", "offset", "note", *columns], sep=";")
    cubeturn.predict(model, path, tmp_path / "out.csv")
    output = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert output["response"].tolist() == trials["answer"].tolist()
    assert output[["id", "offset", "note"]].drop_duplicates().to_numpy().tolist() == [["007", "-60", "'=1+1"]]
    assert set(output["response_in_table"]) == {"human"}


@pytest.mark.slow
def test_rotation_model_is_accurate_on_ganis_and_kievit_images(shared_data, tmp_path):
    paths = sorted((shared_data / "ganis-kievit" / "images").glob("*.jpg"))
    pd.DataFrame({"Image": paths}).to_csv(tmp_path / "table.csv", index=False)
    predictions = cubeturn.predict("rotation", tmp_path / "table.csv")
    expected = ["mirror" if path.stem.endswith("_R") else "same" for path in paths]
    assert (predictions["response"] == expected).mean() >= 0.8
    assert predictions["actions"].between(0, 6).all()


@pytest.mark.slow
def test_tower_model_is_accurate_on_photographs(shared_data):
    predictions = cubeturn.predict("towers", shared_data / "lerer-photos" / "labels.csv")
    is_unstable = predictions["response"] == "unstable"
    assert (is_unstable == (predictions["falls"] == "1")).mean() >= 0.75
    assert ((predictions["p_fall"] > 0.5) == is_unstable).all()


def test_p_fall_is_invariant_to_mirroring(shared_data):
    image = load_opaque_image(shared_data / "lerer-photos" / "131.png")
    original, mirrored = load_observer("towers").model.p_fall([image, ImageOps.mirror(image)])["p_fall"]
    assert 0.02 < original < 0.98
    assert original == pytest.approx(mirrored, abs=1e-3)


def test_predict_rejects_invalid_input(write_table, tmp_path):
    path, trials = write_table("rotation", ["left", "right"])
    with pytest.raises(UserError, match="needs the columns sample, left, right; or image"):
        cubeturn.predict("towers", path)
    with pytest.raises(UserError, match="does not take images"):
        cubeturn.predict("physics", path)
    with pytest.raises(UserError, match="is the input table"):
        cubeturn.predict("rotation", path, path)
    (path.parent / trials["right"][2]).unlink()
    with pytest.raises(UserError, match="row 4: there is no image"):
        cubeturn.predict("rotation", path, tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_predict_overwrites_only_its_unmodified_output(write_table, tmp_path):
    path, _ = write_table("towers", ["sample", "left", "right"])
    cubeturn.predict("pixels", path, tmp_path / "out.csv")
    cubeturn.predict("towers", path, tmp_path / "out.csv")
    for name in ("out.csv", "participants.csv"):
        (tmp_path / name).write_text("user data")
        with pytest.raises(UserError, match="not as cubeturn wrote it"):
            cubeturn.predict("pixels", path, tmp_path / name)
        assert (tmp_path / name).read_text() == "user data"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task", "columns"),
    [
        ("rotation", "rotation", ["left", "right"]),
        ("pixels", "rotation", ["left", "right"]),
        ("towers", "towers", ["sample", "left", "right"]),
    ],
)
def test_unreadable_image_declines_only_the_rows_that_use_it(write_table, model, task, columns):
    path, trials = write_table(task, columns)
    expected = cubeturn.predict(model, path)
    (path.parent / trials["right"][2]).write_text("not an image")
    predictions = cubeturn.predict(model, path)
    is_affected = trials[columns].eq(trials["right"][2]).any(axis=1)
    assert list(predictions["declined"].notna()) == list(is_affected)
    assert "cannot be read" in predictions["declined"][2]
    assert predictions["response"][is_affected].isna().all()
    assert list(predictions["response"][~is_affected]) == list(expected["response"][~is_affected])
    for name in trials["left"]:
        (path.parent / name).write_text("also not an image")
    with pytest.raises(UserError, match="cannot be read as"):
        cubeturn.predict(model, path)


def test_blank_image_is_declined_with_a_reason(write_table):
    path, trials = write_table("rotation", ["left", "right"])
    Image.new("L", (64, 64), 255).save(path.parent / trials["right"][2])
    predictions = cubeturn.predict("rotation", path)
    assert predictions["declined"][2] == "not an object on a plain ground"
    assert predictions["response"].count() == len(predictions) - 1
    assert predictions["actions"].dropna().astype(str).str.isdigit().all()
