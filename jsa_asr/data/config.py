"""Settings of stage 0."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from jsa_asr.settings import Settings


class CorpusConfig(Settings):
    name: str = Field("custom", description="The corpus: local/<name>.py or local/<name>.sh prepares it.")
    dir: Path | None = Field(None, description="A copy of the corpus on disk, in place of a download.")
    labelled: str | None = Field(None, description="Transcribed speech: any supported layout, or a hub dataset.")
    unlabelled: str | None = Field(None, description="Untranscribed speech; long recordings are cut at pauses.")
    dev: str | None = Field(None, description="Speech on which choices are made. Default: split from `labelled`.")
    test: str | None = Field(None, description="Speech on which results are reported. Default: none, dev serves.")
    without: list[Literal["labelled", "unlabelled", "dev", "test"]] = Field([], description="Sets to leave out.")
    text: list[Path] = Field([], description="Text for the language model: files or folders, plain or gzipped.")
    language: str | None = Field(None, description="The language's code, such as cs.")
    encoding: str = Field("utf-8", description="The encoding of manifests, transcripts and text.")
    allow_shell: bool = Field(False, description="Run any wav.scp command in a shell, not only known converters.")
    downloads: Path = Field(Path("downloads"), description="Where downloads are kept, for all experiments.")
    max_seconds: float = Field(30, ge=1, description="The longest utterance to train on.")
    dev_share: float = Field(0.15, gt=0, lt=1, description="The share of `labelled` to split off when `dev` is absent.")
    options: dict[str, Any] = Field({}, description="The corpus's own settings: `Options` in its local/ file.")

    @field_validator("text", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | Path) else value
