"""A simulation study of bias and interval coverage: `python -m benchmarks.calibration`."""
