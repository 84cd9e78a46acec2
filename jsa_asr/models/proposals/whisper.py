"""Whisper as the proposal. Latents are Whisper's own tokens; the prior and the channel score their normalised text."""

import copy
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data.text import normalise
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch, upload
from jsa_asr.models.frontends import LogMel, frame_count
from jsa_asr.models.noise import Noise
from jsa_asr.models.pretrained import load_pretrained, load_weights
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.models.proposals.config import WhisperConfig
from jsa_asr.models.proposals.sampling import draw_stepwise, greedy_stepwise
from jsa_asr.models.proposals.waveforms import from_pcm, masked, to_pcm
from jsa_asr.models.proposals.whisper_decoder import WhisperDecoder, in_working_type
from jsa_asr.models.proposals.whisper_speech import Speech
from jsa_asr.models.proposals.whisper_vocabulary import WhisperVocabulary
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.guide import Guide
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.stepwise import Decoder, Move, stepwise_search

_LORA_LAYERS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]
_ENCODED_AT_ONCE = {"cpu": 1, "cuda": 16}  # utterances
_MOST_SQUEEZED = 4 / 3  # so 40 s fit the window of 30
_SPARE_TOKENS = 12  # of every length cap
_PRESELECT = 24  # tokens of each slot that the n-gram reads
_MUST_END = 3.0  # nats by which the end leads every other token
_MAY_END = -0.5
_TRUNCATED = 20  # characters short of the usual


@dataclass(frozen=True, eq=False)
class WhisperOutput:
    hidden: Tensor  # [utterances, 1500, width]
    speech: Speech  # what q attends to: `hidden`, or a summary of it
    caps: list[int]  # a draw that has not ended after this many tokens is cut off


class _EndsWithTheSpeech:
    """For the search alone: a hypothesis ends only where the decoder wants to, and must where it much prefers to.

    Whisper rates stopping after any sentence, or at once, above any one spelling of much speech or of hard speech.
    A bonus for each letter can pay for invented words after the speech has ended.
    """

    def __init__(self, decoder: Decoder) -> None:
        self.decoder, self.end = decoder, decoder.end

    def step(self, move: Move | None) -> Tensor:
        log_probs = self.decoder.step(move)
        going_on, ending = log_probs[..., : self.end], log_probs[..., self.end]
        lead = ending - going_on.amax(2)
        going_on[(lead > _MUST_END).nonzero(as_tuple=True)] = -torch.inf
        ending.masked_fill_(lead < _MAY_END, -torch.inf)
        return log_probs


def _without_truncated(texts: list[str]) -> list[str]:
    """Some path of a beam stops a sentence early, and then outscores the rest just by having less to pay for."""
    usual = statistics.median_high(map(len, texts)) if texts else 0
    return [text for text in texts if len(text) > usual - _TRUNCATED]


class WhisperProposal(Proposal[WhisperOutput]):
    suppression: Tensor  # added to the logits of the text tokens and the end

    def __init__(self, tokenizer: Tokenizer, config: WhisperConfig, language: str | None) -> None:
        from transformers import AutoConfig, GenerationConfig, WhisperForConditionalGeneration, WhisperProcessor

        super().__init__(tokenizer)
        self.config = config
        if (kind := load_pretrained(AutoConfig, config.model).model_type) != "whisper":
            raise UserError(f"{config.model}: is a {kind} model; give a Whisper, or change model.proposal.kind")
        self.model = load_weights(WhisperForConditionalGeneration, config.model, optional=("proj_out",))
        self.processor = load_pretrained(WhisperProcessor, config.model)
        # Asked for by itself: a cache that only the frontend has filled holds the weights without it.
        generation = load_pretrained(GenerationConfig, config.model)
        self.vocabulary = WhisperVocabulary(config.model, self.processor.tokenizer, generation, language, tokenizer)
        self.separator, self.fingerprint = None, self.vocabulary.fingerprint
        self.log_mel = LogMel(self.model.config.num_mel_bins)
        self.register_buffer("suppression", torch.zeros(self.vocabulary.end + 1), persistent=False)
        self.suppression[sorted(self.vocabulary.suppressed)] = -torch.inf
        self._caches_encoder = config.train == "decoder" and config.cache_encoder
        # Only the latest batch keeps its keys and values, which are many times the size of the encoder's output.
        self._latest: WeakKeyDictionary[WhisperOutput, WhisperDecoder] = WeakKeyDictionary()
        self._choose_what_learns()

    def _choose_what_learns(self) -> None:
        encoder, decoder = self.model.model.encoder, self.model.model.decoder
        if self.config.train == "lora":
            from peft import LoraConfig, get_peft_model

            rank = self.config.lora_rank
            # The layers are replaced in place. The wrapper, which can merge them, must not become a second owner.
            self._lora = [get_peft_model(self.model, LoraConfig(r=rank, lora_alpha=rank, target_modules=_LORA_LAYERS))]
        elif self.config.train == "decoder":
            # The embedding is also the output layer: a little speech would teach it to forget the words not said.
            for frozen in (encoder, decoder.embed_tokens, decoder.embed_positions):
                frozen.requires_grad_(False)
        encoder.embed_positions.requires_grad_(False)
        if self.config.gradient_checkpointing and self.config.train != "decoder":
            encoder.gradient_checkpointing_enable({"use_reentrant": False})

    def tokens(self, text: str) -> State:
        return self.vocabulary.tokens(text)

    def text(self, state: State) -> str:
        return normalise(self.vocabulary.written(state))

    def spell(self, state: State) -> State | None:
        return self.tokenizer.encode(self.text(state)) if self.vocabulary.is_whole(state) else None

    def _cap(self, frames: int) -> int:
        rate = self.config.tokens_per_second or self.vocabulary.tokens_per_second
        room = self.model.config.max_target_positions - len(self.vocabulary.prefix)
        return min(room, _SPARE_TOKENS + int(rate * frames / FRAMES_PER_SECOND))

    def fits(self, state: State, frames: int) -> bool:
        return len(state) < self._cap(frames) and self.vocabulary.is_whole(state)

    def prepare(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        limit = _MOST_SQUEEZED * self.model.config.max_source_positions / FRAMES_PER_SECOND
        if (longest := max(map(frame_count, waveforms), default=0) / FRAMES_PER_SECOND) > limit:
            raise UserError(
                f"{self.config.model}: cannot hear an utterance of {longest:.1f} s (utt2dur has its id); "
                f"give segments of at most {limit:.0f} s"
            )
        if self._caches_encoder and waveforms:
            return list(self._listen(waveforms, None).to("cpu", torch.float16).numpy())
        return list(map(to_pcm, waveforms))

    def _spectrogram(self, waveform: np.ndarray) -> Tensor:
        """[1, bins, 3000]: padded to Whisper's window, or squeezed into it, so that no speech is lost."""
        window = self.model.config.max_source_positions
        spectrogram = self.log_mel.spectrogram([waveform], max(window, frame_count(waveform)))
        return nn.functional.interpolate(spectrogram, 2 * window, mode="linear")

    def _listen(self, waveforms: Sequence[np.ndarray], noise: Noise | None) -> Tensor:
        spectrograms = torch.cat(list(map(self._spectrogram, waveforms)))
        if noise:
            spectrograms = masked(spectrograms.mT, noise, self.config.masking, rows_per_frame=2).mT
        parts = spectrograms.split(_ENCODED_AT_ONCE[spectrograms.device.type])
        return torch.cat([self.model.model.encoder(part).last_hidden_state for part in parts])

    def encode(self, batch: Batch, noise: Noise | None = None) -> WhisperOutput:
        if self._caches_encoder:
            hidden = torch.stack([in_working_type(upload(x, self.model.device)) for x in batch.inputs])
        else:
            hidden = self._listen(list(map(from_pcm, batch.inputs)), noise)
        frames = batch.frames.tolist()
        speech = Speech.summarised(hidden, frames) if self.config.summarise_padding else Speech(hidden)
        if noise and self._caches_encoder:
            speech = speech.masked(noise, self.config.masking)
        return WhisperOutput(hidden, speech, list(map(self._cap, frames)))

    def _decoder(self, encoded: WhisperOutput) -> WhisperDecoder:
        decoder = None if torch.is_grad_enabled() else self._latest.get(encoded)
        if decoder is None:
            self._latest.clear()
            decoder = WhisperDecoder(self.model.model.decoder, self.vocabulary, self.suppression, encoded.speech)
            if not torch.is_grad_enabled():
                self._latest[encoded] = decoder
        return decoder

    def _marked(self, state: State, cap: int) -> State:
        return (*state, self.vocabulary.cut) if len(state) >= cap else state

    def _target(self, state: State, cap: int) -> State | None:
        """The tokens that the sampler has to draw to return this state, or None if it cannot."""
        if len(state) == cap + 1 and state[-1] == self.vocabulary.cut:
            return state[:-1] if self.vocabulary.is_whole(state[:-1]) else None
        return (*state, self.vocabulary.end) if len(state) < cap and self.vocabulary.is_whole(state) else None

    def _score(self, encoded: WhisperOutput, rows: Sequence[int], targets: list[State | None]) -> Tensor:
        recompute = self.config.gradient_checkpointing and torch.is_grad_enabled()
        scores = self._decoder(encoded).score(rows, [target or (self.vocabulary.end,) for target in targets], recompute)
        impossible = upload([target is None for target in targets], scores.device)
        return scores.masked_fill(impossible, -torch.inf)

    def score(self, encoded: WhisperOutput, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        targets = [self._target(state, encoded.caps[row]) for row, state in zip(rows, states, strict=True)]
        return self._score(encoded, rows, targets)

    def loss(self, encoded: WhisperOutput, states: Sequence[State], noise: Noise) -> Tensor:
        """A state that was cut off is most likely a loop, so nothing is learned from it."""
        pairs = zip(states, encoded.caps, strict=True)
        targets = [self._target(state, cap) if len(state) < cap else None for state, cap in pairs]
        return -self._score(encoded, range(len(states)), targets)

    @torch.no_grad()
    def draw(self, encoded: WhisperOutput, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        drawn = draw_stepwise(self._decoder(encoded).stepper(), encoded.caps, count, rngs)
        return [[self._marked(state, cap) for state in own] for own, cap in zip(drawn, encoded.caps, strict=True)]

    @torch.no_grad()
    def greedy(self, encoded: WhisperOutput) -> list[State]:
        """On the whole of the encoder's output, since this is what an export does in transformers."""
        if encoded.speech.hidden is not encoded.hidden:
            encoded = replace(encoded, speech=Speech(encoded.hidden))
        return list(map(self._marked, greedy_stepwise(self._decoder(encoded).stepper(), encoded.caps), encoded.caps))

    @torch.no_grad()
    def search(
        self,
        encoded: WhisperOutput,
        ngram: Ngram,
        weights: SearchWeights,
        beam: int,
        nbest: int,
        guide: Guide | None = None,
    ) -> list[list[Hypothesis]]:
        """Only the best spelling of each text is listed, so that a short list is not spent on punctuation."""
        stepper, spelling = _EndsWithTheSpeech(self._decoder(encoded).stepper()), self.vocabulary.spelling
        found = stepwise_search(
            stepper,
            encoded.caps,
            ngram,
            weights,
            beam,
            4 * nbest,
            self.tokenizer.separator,
            spelling,
            _PRESELECT,
            guide,
        )
        lists = []
        for hypotheses, cap in zip(found, encoded.caps, strict=True):
            best: dict[str, Hypothesis] = {}
            for h in hypotheses:
                best.setdefault(self.text(h.tokens), h._replace(tokens=self._marked(h.tokens, cap)))
            lists.append([best[text] for text in _without_truncated(list(best))][:nbest])
        return lists

    def export_pretrained(self, folder: Path) -> bool:
        model = copy.deepcopy(self._lora[0]).merge_and_unload() if self.config.train == "lora" else self.model
        model.save_pretrained(folder)
        self.vocabulary.generation_config().save_pretrained(folder)
        self.processor.save_pretrained(folder)
        return True
