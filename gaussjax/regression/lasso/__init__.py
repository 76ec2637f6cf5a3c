"""The lasso and the elastic net.

The solver works in units in which ``y`` and the Hessian's diagonal are 1, and minimises
``‖y - Z b‖² / 2 + Σ ridge b² / 2 + Σ threshold |b|``. A lane is one penalty's problem.

Minus the gradient of the smooth part is ``c = Zᵀ(y - Z b) - ridge b``, the correlations of the
columns with the residual. The Karush-Kuhn-Tucker (KKT) conditions for a minimum are

    cⱼ = thresholdⱼ sign(bⱼ)  where bⱼ ≠ 0,        |cⱼ| ≤ thresholdⱼ  where bⱼ = 0.
"""
