"""The lasso and the elastic net.

The solver works in units in which ``y`` and the Hessian's diagonal are 1, and minimises
``‖y - Z b‖² / 2 + Σ ridge b² / 2 + Σ threshold |b|``. A lane is one penalty's problem.
"""
