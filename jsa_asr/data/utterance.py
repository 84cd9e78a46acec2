"""The unit of every corpus."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    audio: str  # an absolute path, or a wav.scp command that ends in "|"
    start: float = 0.0  # seconds into the recording
    end: float | None = None  # None: to the end of the recording
    channel: int | None = None  # counted from 0; None mixes all channels
    speaker: str = ""  # left out, the utterance is its own speaker, as in Kaldi
    text: str | None = None  # None: untranscribed; "": nothing is said
    duration: float | None = None  # seconds; None until measured
    recording: str = field(default="", compare=False)  # the source's name for the recording, if it has one

    def __post_init__(self) -> None:
        if not self.speaker:
            object.__setattr__(self, "speaker", self.id)

    @property
    def is_whole_recording(self) -> bool:
        return self.start == 0 and self.end is None and self.channel is None


def as_id(name: str) -> str:
    """`name` as one field of a Kaldi file."""
    return "_".join(name.split())


class UniqueIds:
    """Hands out each id once: a repeated `a` becomes `a-2`, then `a-3`."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        given = wanted
        while given in self._uses:
            self._uses[wanted] += 1
            given = f"{wanted}-{self._uses[wanted]}"
        self._uses[given] = 1
        return given


def describe(utterances: Iterable[Utterance]) -> str:
    """Such as `180 utterances, 0.17 hours, 12 speakers`."""
    utterances = list(utterances)
    hours = sum(utterance.duration or 0 for utterance in utterances) / 3600
    speakers = len({utterance.speaker for utterance in utterances})
    return f"{counted(len(utterances), 'utterance')}, {hours:.2f} hours, {counted(speakers, 'speaker')}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
