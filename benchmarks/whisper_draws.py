"""Scored draws from Whisper: ours, beside `generate(num_return_sequences=n)` and a scoring pass.

    python benchmarks/whisper_draws.py exp/fillets/data/dev --language cs

Both sides start from the waveforms, encode each once, and use the same precision, suppressed tokens and length cap.
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from jsa_asr.data import kaldi
from jsa_asr.data.audio import AudioReader
from jsa_asr.data.tokenizer import Tokenizer, TokenizerConfig
from jsa_asr.experts.batch import Batch
from jsa_asr.device import Device
from jsa_asr.backbones.whisper import frame_count
from jsa_asr.models.proposals.config import WhisperConfig
from jsa_asr.experts.whisper.recogniser import WhisperOutput, WhisperProposal


def encode(proposal: WhisperProposal, waveforms: list[np.ndarray]) -> WhisperOutput:
    frames = torch.tensor(list(map(frame_count, waveforms)))
    return proposal.encode(Batch([""] * len(frames), torch.empty(0), frames, proposal.prepare(waveforms)))


def ours(proposal: WhisperProposal, waveforms: list[np.ndarray], count: int) -> list[float]:
    encoded = encode(proposal, waveforms)
    drawn = proposal.draw(encoded, count, [random.Random(row) for row in range(len(waveforms))])
    rows = [row for row in range(len(drawn)) for _ in range(count)]
    return proposal.score(encoded, rows, [state for own in drawn for state in own]).tolist()


def theirs(proposal: WhisperProposal, waveforms: list[np.ndarray], count: int) -> list[float]:
    from transformers import GenerationMixin
    from transformers.modeling_outputs import BaseModelOutput

    model, vocabulary, encoded = proposal.model, proposal.vocabulary, encode(proposal, waveforms)
    settings = vocabulary.generation_config()
    settings.update(do_sample=True, top_k=0, num_return_sequences=count, max_new_tokens=max(encoded.caps))
    prefix = torch.tensor([vocabulary.prefix] * len(waveforms), device=model.device)
    # Whisper's own `generate` wraps this one, and would encode each utterance `count` times.
    tokens = GenerationMixin.generate(
        model, encoder_outputs=BaseModelOutput(encoded.hidden), decoder_input_ids=prefix, generation_config=settings
    )
    heard = BaseModelOutput(encoded.hidden.repeat_interleave(count, 0))
    logits = model(encoder_outputs=heard, decoder_input_ids=tokens[:, :-1], use_cache=False).logits
    logits, targets = logits[:, prefix.shape[1] - 1 :].float(), tokens[:, prefix.shape[1] :]
    logits[..., settings.suppress_tokens] = -torch.inf
    ended = targets == vocabulary.end
    log_probs = logits.log_softmax(2).gather(2, targets[..., None])[..., 0]
    return log_probs.masked_fill(ended.cumsum(1) > 1, 0).sum(1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a Kaldi directory")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--language")
    parser.add_argument("--utterances", type=int, default=32)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--draws", type=int, default=8)
    options = parser.parse_args()

    device, letters = Device.choose(), Tokenizer.train(["a"], TokenizerConfig())
    proposal = WhisperProposal(letters, WhisperConfig(model=options.model, train="full"), options.language)
    proposal.eval().to(device.place)
    with AudioReader() as reader:
        waveforms = sorted(map(reader.read, kaldi.read_dir(options.data)[: options.utterances]), key=len)
    batches = [waveforms[first : first + options.batch] for first in range(0, len(waveforms), options.batch)]

    def timed(name: str, side: Callable[[WhisperProposal, list[np.ndarray], int], list[float]]) -> float:
        with torch.no_grad(), device.autocast():
            side(proposal, waveforms[:1], options.draws)  # warm up
            started = time.perf_counter()
            scores = [score for batch in batches for score in side(proposal, batch, options.draws)]
        seconds = time.perf_counter() - started
        print(f"{name:<14}{seconds:8.2f} s   median log q {np.median(scores):.1f}")
        return seconds

    print(f"{options.model} on {device.place}: {options.draws} scored draws for each of {len(waveforms)} utterances")
    torch.manual_seed(0)
    print(f"{timed('transformers', theirs) / timed('jsa-asr', ours):.1f} times as fast")


if __name__ == "__main__":
    main()
