import jax
import numpy as np
import pytest

import gaussjax as gj


def test_folds_are_a_shuffled_stratified_partition():
    labels = np.repeat([0, 1, 2], [20, 7, 4])
    held = ~np.array(gj.fold_weights(jax.random.key(0), 31, 4, labels))
    assert (held.sum(0) == 1).all()
    assert np.ptp(held.sum(1)) <= 1
    assert all(np.ptp(held[:, labels == c].sum(1)) <= 1 for c in range(3))
    assert (held != ~gj.fold_weights(jax.random.key(1), 31, 4, labels)).any()


def test_padding_changes_no_fold():
    key, kept = jax.random.key(0), np.arange(12) % 4 > 0
    padded = gj.fold_weights(key, 12, 3, weights=kept)
    assert (padded[:, kept] == gj.fold_weights(key, 9, 3)).all()
    with pytest.raises(ValueError, match="`folds` is 10"):
        gj.fold_weights(key, 9, 10)
