"""Controllers and models as C and as FMUs, generated from the kernels."""
