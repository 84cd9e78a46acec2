"""Error rates, comparisons and the report."""
