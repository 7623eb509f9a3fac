"""scripts/gpu-check. All but `prepare` need only the standard library of Python 3.9."""
