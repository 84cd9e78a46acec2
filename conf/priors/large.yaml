# A prior for tens of millions of words of text, on a GPU. Not run at full size.
model:
  prior: {kind: transformer, width: 512, layers: 6, heads: 8, reach: 32}
  ngram: {max_tokens: 200000000}
pretrain:
  prior: {steps: 20000, batch_tokens: 16384, learning_rate: 1.0e-3}
