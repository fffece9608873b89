"""Generated movie ratings, for the demo, the tests and the benchmarks."""
