import pytest

import cubeturn


@pytest.mark.parametrize("task", ["rotation", "stability"])
def test_exposure_must_be_shorter_than_a_nonzero_deadline(tmp_path, task):
    with pytest.raises(cubeturn.UserError, match=r"exposure.* must be shorter than deadline \(2\)"):
        cubeturn.init(tmp_path, settings={task: {"deadline": 2, "exposure": 2}})
    with pytest.raises(cubeturn.UserError, match=r"must be shorter than deadline \(20\)"):
        cubeturn.init(tmp_path, settings={task: {"exposure": 25}})
    cubeturn.init(tmp_path / "shorter", settings={task: {"deadline": 2, "exposure": 1.9}})
    cubeturn.init(tmp_path / "no-deadline", settings={task: {"deadline": 0, "exposure": 25}})
