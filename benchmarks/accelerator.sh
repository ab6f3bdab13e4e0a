#!/usr/bin/env bash
# Everything to run on a machine with a GPU: the tests, agreement with the CPU, and the peers.
# It needs the test extra, a CUDA build of JAX and PyTorch, equinox and torch-levenberg-marquardt.
set -euo pipefail
cd "$(dirname "$0")/.."
export XLA_PYTHON_CLIENT_PREALLOCATE=false

python -c "import jax, sys; jax.default_backend() != 'cpu' or sys.exit('JAX sees no accelerator.')"
pytest
python -m benchmarks.population --members 1000 10000 100000 --cases 0 1 2 --peers equinox torch
python -m benchmarks.levenberg_marquardt --peers torch
