"""Which utterances each set keeps, with a reason for every one that it does not."""

from collections.abc import Iterable
from dataclasses import replace

from jsa_asr.console import progress, say
from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.data.audio import AudioReader
from jsa_asr.data.claims import ClaimedAudio
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.inspection import Inspected, inspect
from jsa_asr.data.splits import choose_dev
from jsa_asr.data.text import normalise
from jsa_asr.data.utterance import UniqueIds, Utterance, as_id, counted
from jsa_asr.errors import UserError
from jsa_asr.layout import SETS
lazy from jsa_asr.audio.pauses import cut_at_pauses


class Selection:
    """`sets` are normalised, measured and disjoint, with unique ids. `remarks` say what happened to the rest."""

    def __init__(self, corpus: Corpus, config: CorpusConfig) -> None:
        self.remarks: dict[str, list[str]] = {name: [] for name in SETS}
        self._corpus, self._config = corpus, config
        self._claimed = ClaimedAudio()
        self._spare: list[Inspected] = []  # labelled audio that can serve only as unlabelled

        # In order of precedence: audio that is in two sets stays in the earlier.
        test, dev = self._held_out("test"), self._held_out("dev")
        labelled = self._labelled()
        if labelled and not dev:
            labelled, dev = self._split_dev(labelled)
        self._claim("labelled", labelled)
        chosen = {"test": test, "dev": dev, "labelled": labelled, "unlabelled": self._unlabelled()}

        ids = UniqueIds()
        self.sets = {
            name: [self._finish(name, item.utterance, ids) for item in items] for name, items in chosen.items()
        }

    def _held_out(self, name: str) -> list[Inspected]:
        kept = []
        for item in self._inspect(name):
            if item.utterance.text is None:
                self._remark(name, item, "dropped: no transcript")
            elif item.fault:
                self._remark(name, item, f"kept, and its words will count as deleted: {_why(item)}")
                kept.append(replace(item, utterance=replace(item.utterance, duration=0.0)))
            else:
                kept.append(item)
        self._refuse_if_lost(name, [item for item in kept if not item.fault])
        if shared := sum(self._claimed.owner(item) is not None for item in kept):
            say(f"Warning: dev and test share {counted(shared, 'utterance')}, so test results will be optimistic.")
        self._claim(name, kept)
        return kept

    def _labelled(self) -> list[Inspected]:
        kept = []
        for item in self._readable("labelled"):
            if item.utterance.text is None:
                reason = "no transcript"
            elif self._too_long(item):
                reason = f"{item.utterance.duration:.1f} s is over corpus.max_seconds; give segments or raise it"
            else:
                if not normalise(item.utterance.text):
                    self._remark("labelled", item, "kept with an empty transcript, which means that nothing is said")
                kept.append(item)
                continue
            self._remark("labelled", item, f"moved to unlabelled: {reason}")
            self._spare.append(replace(item, utterance=replace(item.utterance, text=None)))
        kept = self._unclaimed("labelled", kept)
        self._refuse_if_lost("labelled", kept)
        return kept

    def _split_dev(self, labelled: list[Inspected]) -> tuple[list[Inspected], list[Inspected]]:
        chosen = choose_dev([item.utterance for item in labelled], self._config.dev_share)
        dev = [item for item in labelled if item.utterance.id in chosen]
        self._claim("dev", dev)
        rest = self._unclaimed("labelled", [item for item in labelled if item.utterance.id not in chosen])
        if not dev or not rest:
            raise UserError("labelled: too few distinct utterances to split off a dev set; add more, or pass --dev")
        known = {item.utterance.speaker for item in rest}
        new_voices = all(u.speaker != u.id and u.speaker not in known for u in (item.utterance for item in dev))
        how = "by speaker" if new_voices else "by utterance, so it may share voices with training"
        say(f"No dev set was given: {counted(len(dev), 'utterance')} split from labelled, {how}.")
        return rest, dev

    def _unlabelled(self) -> list[Inspected]:
        items = self._readable("unlabelled")
        # The same folder may be given as both labelled and unlabelled.
        given = {item.digest for item in items}
        items += [item for item in self._spare if item.digest not in given]
        long = [item for item in items if self._too_long(item)]
        segments = [segment for item in progress(long, "Cutting at pauses", len(long)) for segment in self._cut(item)]
        return self._unclaimed("unlabelled", [item for item in items if not self._too_long(item)] + segments)

    def _cut(self, item: Inspected) -> list[Inspected]:
        whole, segments = item.utterance, []
        with AudioReader(self._config.allow_shell) as reader:
            for offset, samples in cut_at_pauses(reader.blocks(whole), self._config.max_seconds):
                start, duration = round(whole.start + offset, 6), round(len(samples) / SAMPLE_RATE, 6)
                name, end = f"{whole.id}-{round(1000 * offset):09d}", round(start + duration, 6)
                segment = replace(whole, id=name, start=start, end=end, text=None, duration=duration)
                segments.append(replace(item, utterance=segment))
        speech = sum(segment.utterance.duration or 0 for segment in segments)
        outcome = f"cut at pauses into {counted(len(segments), 'segment')}: {speech:.0f} s of speech"
        self._remark("unlabelled", item, f"{outcome if segments else 'dropped: no speech'} in {whole.duration:.0f} s")
        return segments

    def _inspect(self, name: str) -> list[Inspected]:
        return inspect(getattr(self._corpus, name), self._config.allow_shell, f"Reading {name}")

    def _readable(self, name: str) -> list[Inspected]:
        items = self._inspect(name)
        for item in items:
            if item.fault:
                self._remark(name, item, f"dropped: {_why(item)}")
        readable = [item for item in items if not item.fault]
        self._refuse_if_lost(name, readable)
        return readable

    def _unclaimed(self, name: str, items: Iterable[Inspected]) -> list[Inspected]:
        kept = []
        for item in items:
            if owner := self._claimed.owner(item):
                self._remark(name, item, f"dropped: the same audio as {owner}")
            else:
                kept.append(item)
        return kept

    def _claim(self, name: str, items: Iterable[Inspected]) -> None:
        for item in items:
            self._claimed.claim(item, f"{item.utterance.id} in {name}")

    def _finish(self, name: str, utterance: Utterance, ids: UniqueIds) -> Utterance:
        given = ids.claim(as_id(utterance.id))
        if given != utterance.id:
            self._remark(name, Inspected(utterance), f"renamed {given}: ids are single words, unique across sets")
        return replace(utterance, id=given, text=None if utterance.text is None else normalise(utterance.text))

    def _too_long(self, item: Inspected) -> bool:
        return (item.utterance.duration or 0) > self._config.max_seconds

    def _remark(self, name: str, item: Inspected, what: str) -> None:
        self.remarks[name].append(f"{item.utterance.id} {what}")

    def _refuse_if_lost(self, name: str, kept: list[Inspected]) -> None:
        if not kept and (given := getattr(self._corpus, name)):
            raise UserError(
                f"{getattr(self._config, name) or self._config.name}: none of the {len(given):,} {name} utterances "
                f"can be used (the first, {self.remarks[name][0]}); `jsa-asr validate` lists a set's problems"
            )


def _why(item: Inspected) -> str:
    return f"{item.utterance.audio}: {item.fault}"
