"""From SQL text to bound statements. The only importer of sqlglot."""
