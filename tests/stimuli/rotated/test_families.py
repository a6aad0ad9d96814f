"""Letters, polygons, meshes and 2D images: the labels match the images, and only shape predicts the response."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import center_of_mass
from sklearn.ensemble import RandomForestClassifier

import cubeturn
from cubeturn import UserError
from cubeturn.stimuli.shapes_2d.polygons import _sample_corners
from cubeturn.tasks.registry import BUNDLED_TASKS

FAMILY_SETTINGS = {
    "letters": {},
    "polygons": {},
    "meshes": {"folder": "meshes"},
    "pictures": {"folder": "pictures"},
}
TASK_FAMILIES = [
    (task.name, family.name) for task in BUNDLED_TASKS.values() for family in task.families if family.shapes
]


@pytest.fixture(scope="module")
def make_plan(stimulus_study):
    """Return a function that plans a bank. Shapes are cached, because their symmetry checks dominate the time."""
    shapes_by_key = {}

    def make(task_name, family, study=stimulus_study, seed=0, **settings):
        task = BUNDLED_TASKS[task_name]
        design = type(task.settings().bank)(**{"family": family, "size": 96, **FAMILY_SETTINGS[family], **settings})
        unused_settings = {"pool", "practice_pool", "frames", "angles"}
        if family != "meshes":
            unused_settings.add("axes")
        key = (task_name, study, design.model_dump_json(exclude=unused_settings))
        if key not in shapes_by_key:
            shapes_by_key[key] = task.get_family(dict(design)).shapes(design, study, np.random.default_rng(0))
        plan = task.plan_shapes(design, np.random.default_rng(seed), shapes_by_key[key])
        return plan, pd.DataFrame(plan.trials)

    return make


def centre_silhouette(pixels):
    """Return the silhouette, centred on its centre of mass. Shading is discarded, because it does not rotate."""
    image = Image.fromarray(pixels).convert("L").point(lambda grey: 255 * (grey > 235))
    y, x = center_of_mass(255 - np.asarray(image))
    centre = (image.width - 1) / 2
    return image.rotate(0, Image.BILINEAR, translate=(centre - x, centre - y), fillcolor=255)


def compute_difference(first, second, clockwise=0):
    rotated = first.rotate(-clockwise, Image.BILINEAR, fillcolor=255)
    return np.abs(np.asarray(rotated, float) - np.asarray(second, float)).mean()


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILY_SETTINGS)
def test_plane_rotation_images_match_response_and_angle(make_plan, family):
    plan, trials = make_plan("rotation", family, axes=["plane"], pool=32, practice_pool=8)
    for trial in trials.itertuples():
        left, right = (centre_silhouette(plan.makers[name]()) for name in (trial.left, trial.right))
        differences = {
            (pair, angle): compute_difference(left if pair == "same" else ImageOps.mirror(left), right, angle)
            for pair in ("same", "mirror")
            for angle in (0, 60, 120, 180, -60, -120)
        }
        pair, angle = min(differences, key=differences.get)
        assert (pair, abs(angle)) == (trial.answer, trial.angle)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["letters", "meshes", "pictures"])
def test_parity_rotates_upright_object_clockwise_by_signed_angle(make_plan, family):
    plan, trials = make_plan("parity", family, pool=24, practice_pool=0)
    assert sorted(set(trials["signed_angle"])) == [-120, -60, 0, 60, 120, 180]
    for trial in trials.itertuples():
        upright, displayed = (centre_silhouette(plan.makers[name]()) for name in (trial.upright, trial.image))
        differences = {
            (answer, angle): compute_difference(
                upright if answer == "normal" else ImageOps.mirror(upright), displayed, angle
            )
            for answer in ("normal", "mirror")
            for angle in set(trials["signed_angle"])
        }
        assert min(differences, key=differences.get) == (trial.answer, trial.signed_angle) and trial.angle == abs(
            trial.signed_angle
        )


def test_normal_letter_is_not_mirrored(make_plan):
    plan, trials = make_plan("parity", "letters", characters="F", angles=[0], pool=2, practice_pool=0)
    for trial in trials.itertuples():
        foreground = plan.makers[trial.image]() < 128
        columns = np.flatnonzero(foreground.any(axis=0))
        is_stem_on_left = foreground.sum(axis=0).argmax() < columns.mean()
        assert is_stem_on_left == (trial.answer == "normal")
        assert (
            foreground[:48].sum() > 0
            and np.ptp(np.flatnonzero(foreground[foreground.any(axis=1)][0])) > np.ptp(columns) * 0.8
        )


@pytest.mark.slow
def test_mesh_rotation_to_left_azimuth_gives_left_image_or_its_flip(make_plan):
    plan, trials = make_plan("rotation-action", "meshes", frames=36, pool=24, practice_pool=8)
    for trial in trials.itertuples():
        frames = plan.turntables[trial.turntable]
        assert frames[trial.start_frame] == trial.right
        steps = round((trial.azimuth_left - trial.azimuth_right) / 10)
        aligned = plan.makers[frames[(trial.start_frame + steps) % 36]]()
        aligned = aligned if trial.pair == "same" else aligned[:, ::-1]
        assert (
            compute_difference(centre_silhouette(np.array(aligned)), centre_silhouette(plan.makers[trial.left]()))
            < 0.01
        )
        assert min(steps % 36, -steps % 36) * 10 == trial.angle


@pytest.mark.slow
@pytest.mark.parametrize(("task", "family"), TASK_FAMILIES)
def test_size_position_brightness_and_shading_do_not_predict_response(make_plan, task, family):
    """A random forest is trained on one pool, and tested on another of the same objects."""

    def compute_features(image):
        grey = np.asarray(Image.fromarray(image).convert("L"))
        rows, columns = np.nonzero(grey < 250)
        assert min(rows.min(), columns.min()) > 0 and max(rows.max(), columns.max()) < 95
        appearance = [len(rows), np.ptp(rows), np.ptp(columns), grey.mean(), grey[rows, columns].std()]
        box = (rows.min() + rows.max()) / 2, (columns.min() + columns.max()) / 2
        return [[*appearance, rows.mean(), columns.mean()], [*appearance, *box]]

    def compute_pool_features(seed):
        plan, trials = make_plan(task, family, seed=seed, pool=640, practice_pool=0)
        displayed = trials.filter(["left", "right", "image"])
        features = {name: compute_features(plan.makers[name]()) for name in set(displayed.stack())}
        sides = [np.array([features[name] for name in displayed[column]]) for column in displayed]
        return np.concatenate([*sides, np.abs(sides[0] - sides[-1])], axis=2), trials["answer"]

    train_features, train_answers = compute_pool_features(1)
    test_features, test_answers = compute_pool_features(2)
    for index, name in enumerate(["centre of mass", "bounding box"]):
        forest = RandomForestClassifier(40, min_samples_leaf=3, random_state=0).fit(
            train_features[:, index], train_answers
        )
        accuracy = forest.score(test_features[:, index], test_answers)
        print(f"{task}, {family}, {name}: {accuracy:.1%} of {len(test_answers)}")
        assert accuracy < 0.5 + 2.6 * 0.5 / np.sqrt(len(test_answers))


@pytest.mark.slow
@pytest.mark.parametrize(("task", "family"), TASK_FAMILIES)
def test_no_object_predicts_the_response_and_practice_uses_separate_objects(make_plan, task, family):
    settings = {"frames": 24} if "action" in task else {}
    plan, trials = make_plan(task, family, pool=50, **settings)
    counts = pd.crosstab([trials["practice"], trials["object"], trials["angle"]], trials["answer"])
    assert counts.iloc[:, 0].equals(counts.iloc[:, 1])
    test, practice = (set(rows["object"]) for _, rows in trials.groupby("practice"))
    assert (
        bool(test & practice) == (family == "pictures") == any("no objects for practice" in note for note in plan.notes)
    )


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("rotation", {"characters": "FA"}, "The character A can be rotated into its own mirror image"),
        ("rotation", {"characters": "FBE3K8"}, "Each of B, E, 3, K and 8 can"),
        ("rotation", {"characters": "RA", "font": "DejaVu Serif"}, "The character A can"),
        ("rotation", {"characters": "FN"}, "N is unchanged by a rotation of 180°.* 120° would be one of 60°"),
        ("rotation", {"characters": "F漢"}, "has no 漢"),
        ("rotation", {"font": "No Such Font"}, "no font 'No Such Font'"),
        ("rotation", {"font": "meshes/chain.stl"}, "cannot be read as a font"),
        ("parity", {"characters": "Fb6"}, "b, mirrored, can be .; 6, rotated, is 9"),
    ],
)
def test_ambiguous_character_is_rejected_by_name(make_plan, task, settings, message):
    with pytest.raises(UserError, match=message):
        make_plan(task, "letters", **settings)


def test_any_chiral_characters_of_a_font_are_accepted(make_plan):
    _, trials = make_plan("rotation", "letters", characters="Б, Ч ? N b", angles=[0, 45, 90], practice_pool=0)
    assert set(trials["object"]) == {"Б", "Ч", "N", "b", "U+003F", "U+002C"}


@pytest.mark.slow
@pytest.mark.parametrize("corner_count", [4, 5, 8, 32])
def test_polygon_has_requested_corner_count_and_no_self_intersection(make_plan, corner_count):
    rng = np.random.default_rng(corner_count)
    for corners in (_sample_corners(corner_count, rng) for _ in range(50)):
        edges = corners - np.roll(corners, 1)
        bends = np.angle(np.roll(edges, -1) / edges, deg=True)
        assert (np.abs(bends) >= 20).sum() == corner_count and bends.sum() == pytest.approx(360)
    assert make_plan("rotation", "polygons", complexity=corner_count, polygons=3, pool=24)[1]["object"].nunique() == 7


def test_all_achiral_and_blank_images_are_named(make_plan, stimulus_study, tmp_path):
    directory = shutil.copytree(stimulus_study / "pictures", tmp_path / "pictures")
    house = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(house).polygon([(50, 180), (50, 90), (100, 30), (150, 90), (150, 180)], "red", "black", 3)
    house.rotate(25, Image.BICUBIC, fillcolor="white").save(directory / "house.jpg")
    Image.new("L", (50, 50), 255).save(directory / "nothing.png")
    with pytest.raises(UserError, match=r"house.jpg can be rotated into its own mirror image.*nothing.png is blank"):
        make_plan("rotation", "pictures", tmp_path)


def test_photograph_gets_circular_mask(make_plan, tmp_path):
    (tmp_path / "pictures").mkdir()
    noise = np.random.default_rng(0).integers(0, 200, (6, 8, 3), np.uint8)
    Image.fromarray(noise).resize((400, 300), Image.BICUBIC).save(tmp_path / "pictures" / "scene.jpg")
    plan, trials = make_plan("parity", "pictures", tmp_path, pool=12)
    extents = {np.ptp(np.nonzero((plan.makers[name]() < 240).any(axis=2))[0]) for name in trials["image"]}
    assert max(extents) - min(extents) <= 2 and "in a circle" in plan.notes[0]


@pytest.mark.parametrize(
    ("task", "bank", "message"),
    [
        ("rotation", {"family": "letters", "axes": ["depth", "plane"]}, r'letters are flat.*axes = \["plane"\]'),
        ("rotation-action", {"family": "polygons"}, 'must be "cubes" or "meshes", as the object is rotated in depth'),
        ("parity", {"family": "polygons"}, "an object's normal handedness"),
        ("rotation", {"family": "meshes"}, "needs their directory"),
        ("rotation", {"folder": "meshes"}, 'folder would do nothing. Set family to "meshes" or "pictures"'),
        ("rotation", {"characters": "FG"}, 'Set family to "letters"'),
        ("rotation", {"family": "pictures", "pictures": "flat"}, "name their directory in folder"),
    ],
)
def test_inconsistent_family_settings_are_rejected(tmp_path, task, bank, message):
    with pytest.raises(UserError, match=message):
        cubeturn.init(tmp_path, settings={task: {"bank": bank}})


@pytest.mark.slow
def test_bank_is_rebuilt_when_family_or_files_change(stimulus_study, tmp_path):
    def write_settings(**bank):
        (study / "study.toml").unlink(missing_ok=True)
        small = {"size": 64, "pool": 8, "practice_pool": 0, "axes": ["plane"]}
        cubeturn.init(study, settings={"rotation": {"bank": small | bank}}, tasks=["rotation"])

    study = shutil.copytree(stimulus_study, tmp_path / "study")
    write_settings()
    cubeturn.build(study)
    manifest = study / "banks" / "rotation" / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"family": "cubes",', ""))  # Format 1 has no family.
    assert len(cubeturn.trial_list(study, "rotation")) == 8
    write_settings(family="meshes", folder="meshes")
    with pytest.raises(UserError, match="family from cubes to meshes"):
        cubeturn.trial_list(study, "rotation")
    first = cubeturn.build(study)[0].bank.hash
    assert cubeturn.build(study)[0].bank.hash == first
    with pytest.raises(UserError, match="rotation is made for cubes, and the rotation bank has meshes"):
        cubeturn.score(study, "rotation")
    meshes = [cubeturn.mesh(study, "rotation", "t0002", side) for side in ("left", "right")]
    assert meshes[0].vertices * (-1, 1, 1) == pytest.approx(meshes[1].vertices) and meshes[1].volume > 0
    assert list(cubeturn.export_bank(study, tmp_path / "out")[0].glob("meshes/*-mirrored.stl"))
    (study / "meshes" / "lump.obj").unlink()
    assert cubeturn.build(study)[0].bank.hash != first
