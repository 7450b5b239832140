"""Plans as immutable values, the rules that rewrite them, and their cut into stages."""
