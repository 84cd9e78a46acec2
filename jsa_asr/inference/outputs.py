"""Writing transcripts as they come: to standard output, or as one file for each recording."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jsa_asr import files
from jsa_asr.data.utterance import UniqueIds, Utterance
from jsa_asr.errors import UserError
from jsa_asr.evaluation.transcript import Format, Transcript, joined, render

SUFFIXES = {"text": ".txt", "json": ".jsonl", "srt": ".srt", "vtt": ".vtt", "ctm": ".ctm"}
SUBTITLES = ("srt", "vtt")
_NAME_BYTES = 200


def file_names(utterances: Iterable[Utterance]) -> dict[str, str]:
    """For each id, a plain name for its recording. Names differ even where the file system ignores case."""
    taken, names, of_id = UniqueIds(), {}, {}
    for utterance in utterances:
        key = utterance.audio, utterance.recording, utterance.channel
        if key not in names:
            name = utterance.recording + ("" if utterance.channel is None else f"-{utterance.channel}")
            name = re.sub(r'^[.-]+|[/\\:*?"<>|\x00-\x1f\ud800-\udfff]', "_", name)
            name = name.encode()[:_NAME_BYTES].decode(errors="ignore")
            names[key] = name + taken.claim(name.lower()).removeprefix(name.lower())
        of_id[utterance.id] = names[key]
    return of_id


class Output:
    """Made before any decoding, so that what cannot be written is refused at once."""

    def __init__(self, utterances: Sequence[Utterance], format: Format, folder: Path | None, force: bool) -> None:
        self.format, self.folder = format, folder
        self.names = {id: name + SUFFIXES[format] for id, name in file_names(utterances).items()}
        if folder is None:
            if format in SUBTITLES and (count := len(set(self.names.values()))) > 1:
                raise UserError(f"--format {format}: a file holds one recording, and there are {count}; give --out-dir")
            return
        folder.mkdir(parents=True, exist_ok=True)
        if not force and (there := next((name for name in self.names.values() if (folder / name).exists()), None)):
            raise UserError(f"{folder / there}: is there already; give another --out-dir, or --force to replace it")

    def write(self, transcripts: Iterable[Transcript]) -> None:
        if self.folder is None and self.format not in SUBTITLES:
            for transcript in transcripts:
                print(render(transcript, self.format), end="", flush=True)
            return
        for name, parts in self._by_recording(transcripts):
            parts.sort(key=lambda part: part.offset)
            text = "".join(
                render(part, self.format) for part in ([joined(parts)] if self.format in SUBTITLES else parts)
            )
            if self.folder is None:
                print(text, end="", flush=True)
            else:
                files.write_bytes(self.folder / name, text.encode(errors="backslashreplace"))

    def _by_recording(self, transcripts: Iterable[Transcript]) -> Iterator[tuple[str, list[Transcript]]]:
        """Each recording as soon as it is whole; last, those that lack a segment."""
        expected, waiting = Counter(self.names.values()), defaultdict(list)
        for transcript in transcripts:
            name = self.names[transcript.id]
            waiting[name].append(transcript)
            if len(waiting[name]) == expected[name]:
                yield name, waiting.pop(name)
        yield from waiting.items()
