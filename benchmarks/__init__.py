"""The benchmarks behind docs/results. Run ``python -m benchmarks`` to list them."""
