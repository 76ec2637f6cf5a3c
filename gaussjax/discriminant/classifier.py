"""What fitted classifiers answer."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit, padded_queries
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import static
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks.arguments import Integers, Labels, Rows, UncheckedRows, Weights
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.labels import as_groups
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.shapes import draw_shape, expect_columns
from gaussjax.core.checks.values import check_choice
from gaussjax.core.numerics.floats import safe_log
from gaussjax.core.numerics.grouping import group_counts
from gaussjax.core.numerics.special import log_kernel, log_unit_gamma
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.control import when
from gaussjax.discriminant import leave_one_out
from gaussjax.discriminant.columns import Columns
from gaussjax.discriminant.faults import ClassifierFault
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.covariance.low_rank import LowRank

_padded = padded_queries(lambda fit: len(vars(fit)["priors"]))
_SAME_COUNT = 1e-6  # A transformation may have rounded the weights to float32 since the fit.


class Classifier(Fitted, ABC):
    """A fitted classifier. Predictions have a column for each class.

    Each method takes ``missing``. With ``"marginalize"``, NaN in ``x`` is a value that was not
    measured, and a generative model integrates it out.

    Attributes:
        priors: The probability of each class before ``x`` is seen.
    """

    priors: Array

    @public
    @_padded
    def predict(self, x: UncheckedRows, missing: str = "error") -> Array:
        """The most probable label of each row of ``x``. ``missing`` is as in ``predict_proba``.

        Examples:
            >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
            >>> print(fit.predict([2.5, 3.5]))
            [0 1]
        """
        return self._classify(x, missing, lambda scores: scores.argmax(1).astype(jnp.int32))

    @public
    @_padded
    def predict_proba(self, x: UncheckedRows, missing: str = "error") -> Array:
        """``p(class | x)``, ``(n, classes)``. A generative model has it ∝ prior p(x | class).

        Args:
            x: The rows, ``(n, d)`` or ``(n,)``.
            missing: What NaN in ``x`` is: an ``"error"``, or a value to ``"marginalize"``.

        Examples:
            >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
            >>> print(fit.predict_proba([3.0, 3.5]).round(2))  # The log odds are 4 (x - 3).
            [[0.5  0.5 ]
             [0.12 0.88]]
        """
        return self._classify(x, missing, jax.nn.softmax)

    @public
    @_padded
    def predict_log_proba(self, x: UncheckedRows, missing: str = "error") -> Array:
        """The logarithm of ``predict_proba`` for ``x`` and ``missing``, accurate far from the data.

        Examples:
            >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
            >>> print(fit.predict_log_proba([53.0, 103.0])[:, 0].round(1))  # about -4 (x - 3)
            [-200. -400.]
        """
        return self._classify(x, missing, jax.nn.log_softmax)

    def _classify(self, x: Array, missing: str, finish: Callable[[Array], Array]) -> Array:
        check_choice("missing", missing, ("error", "marginalize"))
        score, width = self._marginal_scorer(x) if missing == "marginalize" else self._scorer(x)

        def block(x: Array) -> tuple[Array, Array]:
            scores = score(x)
            return finish(scores), scores.max(1)

        answers, best = map_in_blocks(block, x, width)
        require(jnp.isfinite(best), ClassifierFault.UNSCORED)
        return answers

    @abstractmethod
    def _scorer(self, x: Array) -> tuple[Callable[[Array], Array], int]:
        """Check ``x``. Give the log probabilities up to a constant, and their scratch for a row."""

    def _marginal_scorer(self, x: Array) -> tuple[Callable[[Array], Array], int]:
        raise ValueError("Only a generative classifier, such as lda, can integrate out features.")


class GenerativeClassifier(Classifier):
    """A classifier with a Gaussian, or a Student-t, for each class.

    A column that is constant in the training rows has no say in predictions. Nor, in a full
    covariance with no shrinkage or prior, has one that the columns before it determine.

    Attributes:
        means: The centre of each class, ``(classes, d)``.
        counts: The weight of the training rows in each class.
        df: For ``gaussjax.bayesian_qda``, each Student-t's degrees of freedom.
    """

    means: Array
    counts: Array
    df: Array | None
    _cov: Factored | LowRank  # one, if tied, and otherwise a stack
    _live: Array  # the columns that have a say
    _divisors: Array  # of each class's scatter; 0 if the covariance is more than that
    unbiased: bool = static()
    tied: bool = static()
    _slack: Array | None = dataclasses.field(default=None, kw_only=True)  # as in ``Columns``
    _slopes: Array | None = dataclasses.field(default=None, kw_only=True)

    @public_property
    def covs(self) -> Array:
        """Each class's covariance, or the scale of its Student-t, ``(classes, d, d)``."""
        lift = self._columns.lift
        return self._each(lambda cov, _: lift(lift(cov.matrix()).T), self.means)

    @public_property
    def variances(self) -> Array:
        """The diagonals of ``covs``. A diagonal or wide fit never forms those."""
        if self._slopes is not None:
            return jnp.diagonal(self.covs, axis1=1, axis2=2)
        return self._each(lambda cov, _: cov.variances() * self._live, self.means)

    @public
    @_padded
    def log_density(self, x: UncheckedRows, missing: str = "error") -> Array:
        """``log Σₖ priorₖ p(x | class k)`` for each row of ``x``. Outliers have a low one.

        ``missing`` is as in ``predict_proba``.

        Examples:
            >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
            >>> print(fit.log_density([5.0, 15.0]).round(1))  # at a mean, and 10 deviations off
            [ -1.6 -51.6]
        """
        check_choice("missing", missing, ("error", "marginalize"))
        expect_columns(x, len(self._live))
        joint, width = (
            self._marginal_scorer(x) if missing == "marginalize" else (self._joint, self.means.size)
        )
        density = map_in_blocks(lambda x: jax.nn.logsumexp(joint(x), axis=1), x, width)
        require(jnp.isfinite(density), ClassifierFault.UNSCORED)
        std = jnp.sqrt(self.priors @ self._each(lambda cov, _: cov.variances(), self.means))
        broken = self._columns.broken_by(x, self.means[0], std, given_eps("x"))
        return jnp.where(broken, -jnp.inf, density)

    @public
    def sample(
        self, key: Array, shape: int | Sequence[int] = (), labels: Integers = None
    ) -> tuple[Array, Array]:
        """New rows ``(*shape, d)`` and their labels.

        Args:
            key: A JAX random key.
            shape: The leading axes of the result.
            labels: The class of each row. By default they are drawn from ``priors``.

        Examples:
            >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
            >>> rows, labels = fit.sample(jax.random.key(0), labels=[0, 1, 1])
            >>> print(rows.shape, labels)
            (3, 1) [0 1 1]
        """
        keys, shape = jax.random.split(key, 3), draw_shape(shape)
        if labels is None:
            labels = jax.random.categorical(keys[0], safe_log(self.priors), shape=shape)
        shape = jnp.broadcast_shapes(shape, labels.shape)
        labels = jnp.broadcast_to(labels, shape).astype(jnp.int32).ravel()
        known = (labels >= 0) & (labels < len(self.counts)) & (self.counts[labels] > 0)
        require(known, InputFault.BAD_LABEL, "labels")

        def fill(gaps: Array, one: tuple[Array, Factored | LowRank]) -> tuple[Array, None]:
            label, cov = one
            return jnp.where(labels[:, None] == label, cov.draw(keys[1], labels.shape), gaps), None

        if self.tied:
            gaps = self._cov.draw(keys[1], labels.shape)
        else:
            classes = jnp.arange(len(self.counts)), self._cov
            gaps, _ = jax.lax.scan(fill, self.means[labels], classes)
        if self.df is not None:
            gaps *= jnp.exp(-log_unit_gamma(keys[2], self.df[labels, None] / 2, gaps[:, :1]) / 2)
        rows = self.means[labels] + self._columns.lift(gaps)
        return rows.reshape(*shape, len(self._live)), labels.reshape(shape)

    @public
    @padded_fit(passes=8, answers=0)
    def loo(self, x: Rows, labels: Labels, *, weights: Weights = None) -> Array:
        """Each training row's class probabilities under the fit to all the others, without refits.

        Pass the ``x``, ``labels`` and ``weights`` that were fitted. ``priors`` stay as they are. It
        is exact for ``gaussjax.lda`` and ``gaussjax.qda``, and refuses any regularised fit.

        Examples:
            >>> x, labels = [0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1]
            >>> print(gj.lda(x, labels).loo(x, labels)[:, 1].round(2))
            [0.   0.02 0.98 1.  ]
        """
        expect_columns(x, len(self._live))
        labels = as_groups("labels", labels, weights, len(self.counts))
        require((self._divisors > 0) | (self.counts == 0), ClassifierFault.NO_CLOSED_FORM)
        counts = group_counts(labels, weights, len(self.counts))
        require(jnp.abs(counts - self.counts) <= _SAME_COUNT * counts, ClassifierFault.OTHER_ROWS)
        removal = leave_one_out.Removal.of(labels, weights, counts, self._divisors, self.unbiased)
        squared = map_in_blocks(self._squared, x, self.means.size)
        if self.tied:
            scores = removal.tied(squared, self._squared(self.means))
        else:
            scores = removal.separate(squared, self._live.sum()) - self._half_log_dets()
        scores = removal.refitted(scores, squared, x, weights, self._live, self.tied)
        return jax.nn.softmax(scores + safe_log(self.priors))

    @property
    def _columns(self) -> Columns:
        slack = jnp.zeros_like(self.means[0]) if self._slack is None else self._slack
        return Columns(self._live, slack, self._slopes)

    def _each(
        self,
        function: Callable[[Factored | LowRank, Array], Array],
        each: Array,
        cov: Factored | LowRank | None = None,
    ) -> Array:
        """``function(covariance, entry)`` for every class."""
        cov = self._cov if cov is None else cov
        return jax.vmap(function, (None if self.tied else 0, 0))(cov, each)

    def _half_log_dets(self, cov: Factored | LowRank | None = None) -> Array:
        return self._each(lambda cov, _: cov.half_log_det(), self.means, cov)

    def _squared(
        self, x: Array, used: Array | None = None, cov: Factored | LowRank | None = None
    ) -> Array:
        """The squared distance of each row from each class."""
        used = self._live if used is None else used

        def to_class(cov: Factored | LowRank, mean: Array) -> Array:
            return cov.squared_length(used * (x - mean))

        return self._each(to_class, self.means, cov).T

    def _joint(self, x: Array) -> Array:
        """``log p(x, class)``."""
        return self._log_joint(self._squared(x), self._live, self._half_log_dets())

    def _log_joint(self, squared: Array, used: Array, half_log_dets: Array) -> Array:
        kernel = log_kernel(squared, used.sum().astype(squared.dtype), self.df)
        return kernel - half_log_dets + safe_log(self.priors)

    def _marginal_scorer(self, x: Array) -> tuple[Callable[[Array], Array], int]:
        expect_columns(x, len(self._live))

        def each[T](function: Callable[[Any], T]) -> T:
            return function(self._cov) if self.tied else jax.vmap(function)(self._cov)

        def from_roots(seen: Array) -> tuple[Array, Dense]:
            assert isinstance(self._cov, Dense)
            factor = self._cov.factor if self.tied else self._cov.factor[jnp.argmax(self.counts)]
            used = self._columns.independent(factor, seen)
            return used, each(lambda cov: Dense(self._columns.factor_of(cov.factor, used)))

        def one(row: Array) -> Array:
            seen = ~jnp.isnan(row)
            used, cov = self._live & seen, each(lambda cov: cov.of_seen(seen))
            if self._slopes is not None:
                delicate = self._slopes.any() | each(_is_delicate).any()
                used, cov = when(delicate, lambda: from_roots(seen), (used, cov))
            squared = self._squared(jnp.where(seen, row, 0)[None], used, cov)[0]
            return self._log_joint(squared, used, self._half_log_dets(cov))

        width = self.means.size + sum(part.size for part in jax.tree.leaves(self._cov))
        return lambda x: jax.lax.map(one, x, batch_size=max(2**20 // width, 1)), len(self._live)


def _is_delicate(cov: Factored) -> Array:
    """Whether ``of_seen``, which forms the matrix, would lose over six digits."""
    return (cov.pivots() ** 2 < 1e-6 * cov.variances()).any()
