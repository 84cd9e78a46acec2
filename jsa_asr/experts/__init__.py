"""Everything that scores or proposes a transcript."""
