"""Storage: types, shared kernels, the segment file, pruning and the table log."""
