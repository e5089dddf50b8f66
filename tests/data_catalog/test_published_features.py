import os

import numpy as np
import pytest
from support.stand_ins import write_bigfile

from reelmill import InputError
from reelmill.data_catalog.published_features import read_bigfile


def test_a_bigfile_that_shrinks_while_it_is_read_is_an_error_and_no_crash(tmp_path):
    written = np.arange(3000 * 4, dtype=np.float32).reshape(3000, 4)
    write_bigfile(tmp_path / "big", [f"v{n}" for n in range(3000)], written)
    _, vectors = read_bigfile(str(tmp_path / "big"))
    assert np.array_equal(list(vectors), written)
    assert np.array_equal(vectors[2999:3000], written[2999:])
    os.truncate(tmp_path / "big" / "feature.bin", 16)
    with pytest.raises(InputError, match=r"feature\.bin: it was cut short"):
        vectors[2999:3000]
