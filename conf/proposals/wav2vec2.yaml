# XLS-R fine-tuned with CTC; --model takes any wav2vec2, HuBERT, WavLM or MMS. For a GPU. Not run at full size.
# Its output layer is new, so it needs transcripts, and it writes only blanks for the first few hundred updates.
model:
  proposal: {kind: wav2vec2, model: facebook/wav2vec2-xls-r-300m, gradient_checkpointing: true}
pretrain:
  proposal: {min_steps: 3000, batch_seconds: 100, learning_rate: 1.0e-4, warm_up: 0.1}
jsa: {batch_seconds: 160, labelled_seconds: 40, learning_rate: 5.0e-5}
