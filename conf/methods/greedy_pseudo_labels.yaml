# Pseudo-labels from greedy decoding, with no language model, as the pseudo_label row.
compare: [pseudo_label]
baselines:
  pseudo_label: {kernel: greedy}
