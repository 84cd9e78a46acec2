# The step sizes of the convergence proofs, with Polyak-Ruppert averaging.
jsa: {step_sizes: robbins_monro, averaging: null}
