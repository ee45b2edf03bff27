"""Inputs and processes shared by the tests, the load tests and the benchmarks."""
