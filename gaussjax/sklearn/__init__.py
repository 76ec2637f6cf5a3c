"""scikit-learn estimators over the functional core.

They compute in float64 whatever JAX's settings are. The gaussjax value behind a fitted estimator
is its ``model_``.
"""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('gaussjax.sklearn needs: pip install "gaussjax[sklearn]"') from error

from gaussjax.sklearn.classifiers import (
    BayesianQDA,
    GaussianNB,
    LinearDiscriminantAnalysis,
    LogisticRegression,
    NearestCentroid,
    QuadraticDiscriminantAnalysis,
    RegularizedDiscriminantAnalysis,
)
from gaussjax.sklearn.covariance import OAS, EmpiricalCovariance, LedoitWolf, ShrunkCovariance
from gaussjax.sklearn.gaussian_process import GaussianProcessRegressor
from gaussjax.sklearn.linear_models import (
    ARDRegression,
    BayesianRidge,
    ElasticNet,
    Lasso,
    LassoCV,
    LinearRegression,
    Ridge,
    RidgeCV,
)

__all__ = [
    "OAS",
    "ARDRegression",
    "BayesianQDA",
    "BayesianRidge",
    "ElasticNet",
    "EmpiricalCovariance",
    "GaussianNB",
    "GaussianProcessRegressor",
    "Lasso",
    "LassoCV",
    "LedoitWolf",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LogisticRegression",
    "NearestCentroid",
    "QuadraticDiscriminantAnalysis",
    "RegularizedDiscriminantAnalysis",
    "Ridge",
    "RidgeCV",
    "ShrunkCovariance",
]
