# whisper-base with only its decoder trained, on cached encoder output (1.5 MB an utterance). A CPU can afford it.
include: whisper_common.yaml
model:
  proposal: {kind: whisper, model: openai/whisper-base, train: decoder, summarise_padding: true}
pretrain:
  proposal: {learning_rate: 5.0e-5}
jsa: {learning_rate: 3.0e-5}
baselines:
  pseudo_label: {learning_rate: 1.0e-5}
run: {shard_utterances: 128}
