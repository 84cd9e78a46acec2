# Textbook JSA: the Metropolis independence sampler, one step a visit.
jsa: {kernel: mis, steps: 1}
