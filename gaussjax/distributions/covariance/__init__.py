"""The structures that a covariance can have, behind one interface."""

from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.covariance.dense import Dense, as_factored
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.covariance.low_rank import LowRank

__all__ = ["Covariance", "Dense", "Diagonal", "Factored", "LowRank", "as_factored"]
