"""Empirical Bayes: choosing a linear model's prior variances and noise by their evidence.

With ``coef = mean + L u``, where ``L Lᵀ`` is the prior covariance before any fitting, the model is

    b = A u + e,    u ~ N(0, diag(v)),    e ~ N(0, σ² I),

for ``A = X L`` and ``b = y - X mean``. The variances v and the noise σ² minimise

    -2 log evidence = bᵀ inv(C) b + log det C + constant,    C = σ² I + A diag(v) Aᵀ.

``problem`` has that loss and its parameters. ``shared`` fits one v for all the columns, ``ard``
fits one for each, and ``search`` runs either and gives the answer its derivatives.
"""
