# LibriSpeech with 100 hours transcribed and 860 not, on one or more GPUs. Not run: no figure is claimed for it.
#   ./run.sh --recipe librispeech --config conf/librispeech_960h.yaml --ngpu 4
include: [proposals/hybrid_large.yaml, priors/large.yaml, channels/large.yaml]
corpus:
  max_seconds: 36
  options:
    labelled: train-clean-100
    unlabelled: [train-clean-360, train-other-500]
    dev: [dev-clean, dev-other]
    test: [test-clean, test-other]
jsa: {epochs: 6, finishing_steps: 1000}
decode: {dev_minutes: 60}
run: {shard_minutes: 120}
