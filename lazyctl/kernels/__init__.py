"""Compiled numerics. Kernels take arrays, numbers and structs of them, and never allocate."""
