"""A toy language, synthesised in a second: eight letters, each a noisy pair of formants, and 25 words."""

from pathlib import Path

import numpy as np
import soundfile
from pydantic import NonNegativeFloat, NonNegativeInt

from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.utterance import Utterance
from jsa_asr.layout import SETS
from jsa_asr.settings import Settings

# Hz. Neighbours lie close enough to be confused across speakers, which leaves the language model work to do.
FORMANTS = {
    "a": (760, 1350),
    "o": (540, 1000),
    "e": (540, 1850),
    "i": (340, 2400),
    "m": (300, 1150),
    "n": (340, 1600),
    "k": (1500, 3000),
    "s": (2200, 4100),
    " ": (1000, 5500),  # between words; were it silence, CTC could place the space anywhere in it
}
SUBJECTS = ("ana", "kim", "emo", "niko", "sam", "isa", "moe")
VERBS = ("ke", "sin", "mak", "ones", "nasi", "kom")
ADJECTIVES = ("no", "esk", "mi", "sao", "ika")
OBJECTS = ("som", "kane", "oki", "mes", "nia", "aks", "eno")


class Options(Settings):
    labelled: NonNegativeInt = 24  # utterances
    unlabelled: NonNegativeInt = 160
    dev: NonNegativeInt = 30
    test: NonNegativeInt = 30
    text: NonNegativeInt = 600  # sentences
    noise: NonNegativeFloat = 0.5  # the amplitude of white noise, relative to a formant's
    variation: NonNegativeFloat = 0.1  # how far formants stray, by speaker and by letter (standard deviation of logs)


def prepare(config: CorpusConfig, work_dir: Path) -> Corpus:
    options = Options(**config.options)
    sets: dict[str, list[Utterance]] = {name: [] for name in SETS}
    # Each utterance has its own generator, so that the size of one set changes no other.
    for part, name in enumerate(SETS):
        for number in range(getattr(options, name)):
            random, speaker = np.random.default_rng([1, part, number]), f"{name}{number // 6:02d}"
            tract = np.exp(options.variation * np.random.default_rng([2, part, number // 6]).normal())
            text, path = _sentence(random), work_dir / f"{speaker}-{number:04d}.wav"
            soundfile.write(path, _speak(text, tract, options, random), SAMPLE_RATE)
            sets[name].append(Utterance(path.stem, str(path), speaker=speaker, text=text))
    random = np.random.default_rng([3])
    return Corpus(**sets, text=[_sentence(random) for _ in range(options.text)] or None)


def _sentence(random: np.random.Generator) -> str:
    """Subject, verb, [[adjective] object]. A subject takes one of three verbs, and a verb one of three objects."""
    subject = random.integers(len(SUBJECTS))
    verb = (subject + random.integers(3)) % len(VERBS)
    thing = (verb + random.integers(3)) % len(OBJECTS)
    adjective = (thing + random.integers(2)) % len(ADJECTIVES)
    endings = [[], [OBJECTS[thing]], [ADJECTIVES[adjective], OBJECTS[thing]]]
    return " ".join([SUBJECTS[subject], VERBS[verb], *endings[random.choice(3, p=[0.2, 0.4, 0.4])]])


def _speak(text: str, tract: float, options: Options, random: np.random.Generator) -> np.ndarray:
    sounds = []
    for letter in f".{text}.":
        time = np.arange(int(random.uniform(0.06, 0.11) * SAMPLE_RATE)) / SAMPLE_RATE
        hertz = np.array(FORMANTS.get(letter, ())) * tract
        hertz *= np.exp(options.variation * random.normal(size=len(hertz)))
        fade = np.minimum(1, np.minimum(time, time[::-1]) / 0.015)
        sounds.append(np.sin(2 * np.pi * np.outer(hertz, time)).sum(axis=0) * fade * random.uniform(0.6, 1.2))
    samples = np.concatenate(sounds)
    samples += options.noise * random.normal(size=len(samples))
    return 0.5 * samples / np.abs(samples).max()
