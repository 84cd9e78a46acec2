# Synthetic speech and tiny models: every stage in about a minute, with no download.
corpus:
  name: smoke
  options: {labelled: 12, dev: 90, test: 60}
model:
  frontend: {kind: log_mel, width: 24}
  proposal:
    width: 48
    layers: 2
    decoder_width: 64
    dropout: 0.1
    augmentation: {noise: 0.3, channels: 0.05, echo: 0.1}
  ngram: {order: 6}
  prior: {width: 32, layers: 1}
  channel: {width: 32, layers: 1}
pretrain:
  proposal: {min_steps: 300, batch_seconds: 6, learning_rate: 0.006, validations: 2, beam: 8, nbest: 4, searches: 3}
  prior: {steps: 40, batch_tokens: 512}
  channel: {min_steps: 60, batch_seconds: 12, learning_rate: 0.01, beam: 8, nbest: 4}
jsa: {epochs: 4, min_steps: 0, finishing_steps: 10, batch_seconds: 10, labelled_seconds: 3, learning_rate: 0.006, beam: 8, nbest: 4, searches: 3}
decode: {beam: 8, nbest: 4, searches: 8}
run: {shard_utterances: 48}
