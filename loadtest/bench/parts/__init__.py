"""The parts of the benchmark. Each has `measure(run)`."""
