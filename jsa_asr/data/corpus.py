"""What a file under local/ hands to stage 0."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jsa_asr.data.utterance import Utterance


@dataclass(frozen=True)
class Corpus:
    """Raw material: stage 0 normalises the text, checks the audio and keeps the sets apart."""

    labelled: Sequence[Utterance] = ()
    unlabelled: Sequence[Utterance] = ()  # transcripts here go to the oracle, never to training
    dev: Sequence[Utterance] = ()  # if empty, split from `labelled`
    test: Sequence[Utterance] = ()
    text: Iterable[str] | None = None  # for the language model, read once; if None, the transcripts serve
