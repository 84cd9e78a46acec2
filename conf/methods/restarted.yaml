# No persistent chains: each visit starts anew and takes several steps.
jsa: {keep_chains: false, steps: 4}
