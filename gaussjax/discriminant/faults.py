"""The faults of classifiers."""

from gaussjax.core.checks.faults import Fault


class ClassifierFault(Fault):
    SMALL_CLASS = (
        39,
        "The covariance of class {index} is singular: it has too few rows for its features. "
        "Use gj.rda(x, labels, pooling=0.5), or gj.bayesian_qda.",
    )
    CONSTANT_IN_CLASS = (
        40,
        "The covariance of class {index} is singular: a column is constant in that class. "
        'Pass prior="auto", or use gj.rda(x, labels, pooling=0.5).',
    )
    SINGULAR_CLASS = (
        41,
        "The covariance of class {index} is singular: in that class, some columns determine "
        "another. Use gj.rda(x, labels, pooling=0.5, shrinkage=0.1), or gj.bayesian_qda. {float64}",
    )
    SEPARATING_COLUMN = (
        42,
        "Column {index} of `x` is constant within each class, so the covariance is singular and "
        "that column gives labels away. Drop it, or use gj.bayesian_qda.",
    )
    FEW_POOLED_ROWS = (
        43,
        "The pooled covariance is singular: there are too few rows for the features. Pass a "
        'larger shrinkage or "ledoit-wolf" to gj.lda, or use gj.diagonal_lda.',
    )
    DEPENDENT_POOLED = (
        44,
        "The pooled covariance is singular: within classes, the columns before it determine "
        "column {index} of `x`. Drop that column, or pass a shrinkage. {float64}",
    )
    UNSCORED = (
        45,
        "`x` holds NaN, infinity or values whose squares overflow. A generative classifier "
        'integrates NaN out if you pass missing="marginalize".',
    )
    NO_CLOSED_FORM = (
        46,
        "Leave-one-out has a closed form only for lda and qda without regularisation. "
        "Map the fit over fold_weights instead.",
    )
    OTHER_ROWS = (
        47,
        "These are not the rows and weights that were fitted: the class counts differ.",
    )
    ESSENTIAL_ROW = (
        48,
        "Without row {index} a covariance is singular, so that row cannot be left out. "
        "Use lda, or map a regularised fit over fold_weights.",
    )
    NO_BOUNDARY = (
        49,
        "There is no boundary: that needs exactly two classes with a probability above 0, and "
        "with different means.",
    )
    SEPARABLE = (
        50,
        "A plane separates some classes from others, so the likelihood has no maximum and the "
        "coefficients grow without end. Pass a penalty above 0.",
    )
