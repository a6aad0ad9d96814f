import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.stimuli.cubes import shapes
from cubeturn.stimuli.cubes.shapes import TEST_PAIRS, VALIDATION_PAIRS, is_held_out
from cubeturn.stimuli.rendering.poses import CUBE_ROTATIONS, FLIP, compute_pose, make_rotation

chains = st.integers(7, 11).flatmap(lambda cube_count: st.sampled_from(shapes.mirror_pairs(cube_count)))
rotations = st.sampled_from(list(CUBE_ROTATIONS))


def to_cell_set(points):
    """Return the occupied cells, independent of translation and of the chain notation."""
    return frozenset(map(tuple, np.rint(points - points.min(axis=0)).astype(int).tolist()))


def test_cube_rotations_are_24_distinct_proper_rotations():
    assert len({matrix.astype(int).tobytes() for matrix in CUBE_ROTATIONS}) == 24
    assert np.allclose(np.linalg.det(CUBE_ROTATIONS), 1)


@pytest.mark.parametrize("cube_count", range(7, 12))
def test_no_rotation_maps_object_to_its_mirror_image_or_another_object(cube_count):
    chain_by_cells = {}
    for name in shapes.mirror_pairs(cube_count):
        for chain in (name, shapes.mirror_chain(name)):
            assert len(to_cell_set(shapes.compute_centres(chain))) == cube_count
            assert len(shapes.get_arm_lengths(chain)) == 4
            for rotation in CUBE_ROTATIONS:
                assert (
                    chain_by_cells.setdefault(to_cell_set(shapes.compute_centres(chain) @ rotation.T), chain) == chain
                )
    assert len(set(chain_by_cells.values())) == 2 * len(shapes.mirror_pairs(cube_count)) > 0


def test_family_has_294_objects():
    assert 2 * len(shapes.mirror_pairs()) == 294


@given(chains, rotations)
def test_names_do_not_depend_on_orientation_or_end(chain, rotation):
    rotated = shapes.transform_chain(chain, rotation)
    assert np.allclose(shapes.compute_centres(rotated), shapes.compute_centres(chain) @ rotation.T)
    assert shapes.to_canonical(shapes.reverse_chain(rotated)) == shapes.to_canonical(chain)
    assert shapes.get_pair_name(shapes.mirror_chain(rotated)) == chain
    assert np.allclose(shapes.compute_centres(shapes.mirror_chain(chain)), shapes.compute_centres(chain) @ FLIP)


@given(chains, rotations, st.integers(0, 3), st.floats(-44, 44))
def test_code_is_the_object_as_seen_in_its_quadrant_from_the_near_end(chain, rotation, quadrant, offset):
    chain = shapes.transform_chain(chain, rotation)
    code = shapes.encode_view(chain, compute_pose(90 * quadrant + offset, 25))
    assert to_cell_set(shapes.compute_centres(code)) == to_cell_set(
        shapes.compute_centres(chain) @ make_rotation("y", 90 * quadrant).T
    )
    assert code.count("B") >= code.count("F")
    assert code == shapes.encode_view(shapes.reverse_chain(chain), compute_pose(90 * quadrant, 25))


def test_held_out_objects_are_family_members_in_any_pose():
    assert len(set(TEST_PAIRS)) == 29
    assert not set(TEST_PAIRS) & set(VALIDATION_PAIRS)
    held_out_names = {
        name for name in shapes.mirror_pairs() if is_held_out(shapes.mirror_chain(shapes.reverse_chain(name)))
    }
    assert held_out_names == {*TEST_PAIRS, *VALIDATION_PAIRS}


def test_test_pairs_equal_the_published_ones(shared_data):
    table = pd.read_csv(shared_data / "khazoum2025" / "shapes-test.csv", header=None, dtype=str).stack()
    table = table.str.upper()
    published_chains = table[table.str.fullmatch("[UDLRFB]{9}")]
    assert len(published_chains) == 348
    assert {shapes.get_pair_name(chain) for chain in published_chains} == set(TEST_PAIRS)
