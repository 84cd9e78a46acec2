# A frozen causal language model as the prior. GPT-2 knows only English: set model.prior.model for another language.
model:
  prior: {kind: hub, model: openai-community/gpt2}
