"""HLL, Theta and quantile sketches in the serialised forms of Apache DataSketches."""
