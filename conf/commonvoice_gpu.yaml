# One language of Common Voice on a GPU. Not run: no figure is claimed for it.
#   ./run.sh --recipe commonvoice --config conf/commonvoice_gpu.yaml --corpus-dir cv-corpus/cy --language cy
include: channels/large.yaml
model:
  frontend: {model: openai/whisper-large-v3-turbo}
pretrain:
  proposal: {batch_seconds: 120}
  prior: {steps: 3000, batch_tokens: 8192}
jsa: {batch_seconds: 240, labelled_seconds: 60}
