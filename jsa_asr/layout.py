"""Where everything lies in an experiment folder."""

from dataclasses import dataclass
from pathlib import Path

SETS = ("labelled", "unlabelled", "dev", "test")
DEFAULT_SYSTEMS = ("finetuned", "jsa", "supervised", "pretrained")  # an experiment gives the first that it has
STAMP = "stamp.json"  # in each step's folder: what it was made from


@dataclass(frozen=True)
class TrainingFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def weights(self) -> Path:
        return self.path / "weights.json"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def latents(self) -> Path:
        return self.path / "latents"

    @property
    def latent_text(self) -> Path:
        return self.path / "latents.txt"


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def data(self) -> Path:
        return self.root / "data"

    def transcripts(self, name: str) -> Path:
        return self.data / name / "text"

    @property
    def lm_text(self) -> Path:
        return self.data / "lm.txt"

    @property
    def tokenizer(self) -> Path:
        return self.root / "tokenizer" / "tokenizer.model"

    @property
    def whitening(self) -> Path:
        return self.root / "features" / "whitening" / "whitening.safetensors"

    @property
    def choices(self) -> Path:
        return self.whitening.with_name("choices.json")

    def features(self, name: str) -> Path:
        return self.root / "features" / name

    def partition(self, name: str) -> Path:
        return self.root / "features" / f"{name}.shards.json"

    @property
    def ngram(self) -> Path:
        return self.root / "pretrain" / "ngram" / "ngram.safetensors"

    def pretrained(self, part: str) -> TrainingFolder:
        """Stage 2's proposal, prior or channel."""
        return TrainingFolder(self.root / "pretrain" / part)

    def nbest(self, source: str, name: str) -> Path:
        """A set's stored lists, made by the `backbone` alone or by all stage 2's experts, `joint`."""
        return self.root / "nbest" / source / name

    def teacher(self) -> str:
        """The system that a fine-tuned Whisper learns from, and whose other experts it keeps."""
        return "jsa" if self.has("unlabelled") else "supervised"

    def system(self, name: str) -> TrainingFolder:
        return self.pretrained("proposal") if name == "supervised" else TrainingFolder(self.root / name)

    def models(self, system: str) -> list[Path]:
        """The files that make up a system, each later one loaded over the earlier."""
        if system == "finetuned":
            return [*self.models(self.teacher()), self.system(system).model]
        generative = [self.pretrained("prior").model, self.pretrained("channel").model]
        own = [] if system == "pretrained" else [self.pretrained("proposal").model, self.system(system).model]
        return list(dict.fromkeys(generative + own))

    def decode(self, system: str) -> Path:
        return self.root / "decode" / system

    def decoding_weights(self, system: str) -> Path:
        return self.decode(system) / "weights.json"

    @property
    def results(self) -> Path:
        return self.root / "RESULTS.md"

    def has(self, name: str) -> bool:
        """Whether stage 0 made this set."""
        return (self.data / name).is_dir()
