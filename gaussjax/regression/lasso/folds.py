"""The work of cross-validation that needs only the rows that a fold holds out."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.moments import mirrored, upper_scatter
from gaussjax.core.transforms.control import when
from gaussjax.regression.design import Design
from gaussjax.regression.lasso.problem import Moments, has_few_columns


def shared_moments(design: Design) -> tuple[Moments, Moments]:
    """``Design.moments`` for all the rows, and for a fold, as the first less what it lacks."""
    if not has_few_columns(design):
        return Design.moments, Design.moments

    def block(x: Array, y: Array, weights: Array) -> Array:
        return upper_scatter(jnp.column_stack([x, y, jnp.ones_like(y)]), weights)

    whole = design.sum(block)

    def of_fold(fold: Design) -> tuple[Array, Array]:
        lacking = design.weights - fold.weights
        sums = mirrored(whole - design.only(lacking).sum(block))
        shift = jnp.append(fold.centre - design.centre, fold.level - design.level)
        cross = jnp.outer(shift, sums[-1, :-1] - sums[-1, -1] * shift / 2)
        sums = sums[:-1, :-1] - cross - cross.T
        # The difference loses digits if the other rows hold most of some column's spread.
        lossy = (lacking < 0).any() | (jnp.diag(sums) < jnp.diag(whole)[:-1] / 8).any()
        return when(lossy, fold.moments, (sums[:-1, :-1], sums[-1, :-1]))

    return lambda _: (mirrored(whole)[:-2, :-2], whole[:-2, -2]), of_fold


def held_out_error(design: Design, coef: Array, centre: Array, level: Array, rows: Array) -> Array:
    """The mean squared error of each line through that point, on ``rows``, which are weights."""
    return design.only(rows)._with(centre=centre, level=level).correlate(coef)[1] / rows.sum()
