"""How kernels are compiled, and the types that they take."""
