# Phrase swaps after each head_tail step. Still exact.
jsa: {span_steps: 8}
