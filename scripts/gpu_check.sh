#!/usr/bin/env bash
# Run the tests that are most likely to differ on a GPU, and then the GPU's rows of the benchmark.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
JAX_PLATFORMS=cuda "$python" -c 'import jax; jax.devices()' || exit

tests=(
  # TF32 products, and float32 arithmetic
  tests/core/test_precision.py tests/distributions/test_{gaussian,rounding,kalman}.py
  # the fusion of written-out matrices, and the batched solvers
  tests/core/test_{entrywise,lapack}.py
  # sums whose order is not fixed, and digits that depend on exact products
  tests/core/test_moments.py tests/regression/test_{ols,ridge}.py tests/discriminant/test_generative.py
  # other tiles and blocks
  tests/gp/test_{evidence,sparse,tiles}.py
)
# The workers share the device's memory. Nearly all their time is compilation, on the host.
XLA_PYTHON_CLIENT_PREALLOCATE=false OPENBLAS_NUM_THREADS=1 \
  "$python" -m pytest -q -n auto --maxprocesses 16 --dist worksteal --tb=short "${tests[@]}"
tests_failed=$?

rows='^(GP evidence.*(8,192|128)|Density, |OLS, .* x 64|Lasso path to a gap.*,000|LDA, 200)'
"$python" scripts/benchmarks/run.py "$rows" --rounds 3 && exit $tests_failed
