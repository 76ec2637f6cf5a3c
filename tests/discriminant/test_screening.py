import numpy as np
from oracles import assert_close
from scipy import integrate, special, stats

import gaussjax as gj


def test_mutual_information_is_that_of_the_gaussian_classes(rng):
    labels = np.arange(4000) % 2
    x = rng.normal(size=(4000, 5))
    x = x * np.where(labels[:, None], [1, 1, 3, 1, 0], [1, 1, 1, 1, 0]) + labels[:, None] * [
        0,
        2,
        0,
        30,
        0,
    ]

    def exact(column):
        normals = [stats.norm(part.mean(), part.std()) for part in (column[::2], column[1::2])]
        mixture = integrate.quad(
            lambda t: special.entr(sum(n.pdf(t) for n in normals) / 2), -20, 50
        )
        return mixture[0] - sum(n.entropy() for n in normals) / 2

    information = gj.mutual_information(x * 1e5, labels)
    assert_close(information, np.array([*map(exact, x.T[:3]), np.log(2), 0]), 2e-3)


def test_smooth_max_and_d_prime():
    x = np.array([[1.0, 2.0, 6.0]])
    for alpha, expected in {
        0: 3.0,
        1e308: 6.0,
        -1e3: 1.0,
        0.5: x[0] @ special.softmax(x[0] / 2),
    }.items():
        assert_close(gj.smooth_max(x, alpha), np.array([expected]))
    assert gj.d_prime([5.0, 2.0], 1.0, 2.0).tolist() == [2.0, 0.5]
