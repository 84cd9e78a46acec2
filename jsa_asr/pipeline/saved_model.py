"""A trained system on disk: in an experiment, or exported. Finding and checking one needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, ValidationError
lazy import torch

from jsa_asr.backbones.config import RecogniserConfig
from jsa_asr.decoding.config import DecodeConfig, Tuning
from jsa_asr.errors import UserError
from jsa_asr.experts.config import ModelConfig
from jsa_asr.files import checksum
from jsa_asr.formats import read_record
from jsa_asr.layout import DEFAULT_SYSTEMS, Layout
from jsa_asr.migration import migrated_description
from jsa_asr.pipeline.choices import chosen_model, read_tuning, systems
from jsa_asr.pipeline.recipes import flattened, load_config
from jsa_asr.pipeline.stamps import Stamp, content_digests
from jsa_asr.settings import Settings
lazy from jsa_asr.backbones.frontend import Frontend
lazy from jsa_asr.backbones.whitening import Whitening
lazy from jsa_asr.data.tokenizer import Tokenizer
lazy from jsa_asr.device import Device
lazy from jsa_asr.experts.system import System
lazy from jsa_asr.inference.transcriber import Transcriber
lazy from jsa_asr.search.ngram import Ngram

# In an export. No name is one that a Hugging Face model has, so the two can share a folder.
DESCRIPTION = "jsa_asr.json"
TOKENIZER = "jsa_asr/tokenizer.model"
NGRAM = "jsa_asr/ngram.safetensors"
WHITENING = "jsa_asr/whitening.safetensors"
PARAMETERS = "jsa_asr/model.safetensors"
FRONTEND = "jsa_asr/frontend"
RECOGNISER = "jsa_asr/recogniser"  # if it is not the frontend's
PRIOR = "jsa_asr/prior"  # if it came from the hub


class Description(Settings):
    """All of a system that is not a file of its own."""

    system: str
    language: str | None
    model: ModelConfig
    decode: DecodeConfig
    weights: Tuning
    mixed_precision: bool
    checksums: dict[str, str] = Field({})  # of an export's other files

    def exported_to(self, folder: Path) -> Description:
        """Each pretrained part is read from the export. A recogniser that leads is the folder itself."""
        model = self.model.model_dump()
        for part, place in {
            "frontend": self.frontend_place,
            "prior": PRIOR,
            "recogniser": self.recogniser_place,
        }.items():
            if model[part].get("model"):
                model[part]["model"] = str(folder / place)
        return self.model_copy(update={"model": ModelConfig(**model)})

    @property
    def recogniser_place(self) -> str:
        if self.model.recogniser.leads or self.model.proposal.kind == "none":
            return "."
        return RECOGNISER if self.model.recogniser.model else FRONTEND

    @property
    def frontend_place(self) -> str:
        recogniser = self.model.recogniser
        return self.recogniser_place if recogniser.enabled and not recogniser.model else FRONTEND


@dataclass(frozen=True)
class SavedModel:
    description: Description
    tokenizer: Path
    ngram: Path
    whitening: Path
    parameters: list[Path]  # each later file is loaded over the earlier

    def load(self, device: str | None = None) -> Transcriber:
        if device not in (None, "cpu", "cuda"):
            raise UserError(f"device {device}: choose cpu or cuda; CUDA_VISIBLE_DEVICES picks among GPUs")
        if device == "cuda" and not torch.cuda.is_available():
            raise UserError("device cuda: torch sees no GPU; choose cpu")
        about = self.description
        chosen = Device.choose(device != "cpu", about.mixed_precision)
        with torch.random.fork_rng([]):  # initialising draws numbers, and the caller's generator is not ours
            system = System(about.model, Tokenizer.load(self.tokenizer), Ngram.load(self.ngram), chosen.place)
            for path in self.parameters:
                system.load(path)
            layers = about.model.frontend.layers or ()
            frontend = Frontend(system.backbone, layers, Whitening.load(self.whitening, chosen), chosen)
        return Transcriber(system, frontend, about.weights, about.decode)


def find_model(path: Path, system: str | None = None) -> SavedModel:
    if (path / DESCRIPTION).is_file():
        return _exported(path, system)
    if Layout(path).config.is_file():
        return _in_experiment(Layout(path), system)
    cause = f"has neither {DESCRIPTION} nor {Layout(path).config.name}" if path.is_dir() else "is no folder"
    raise UserError(f"{path}: {cause}; give a run's --expdir, or what `jsa-asr export` wrote")


def read_description(folder: Path) -> Description:
    try:
        return Description.model_validate(read_record(folder / DESCRIPTION, migrated_description))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        raise UserError(f"{folder / DESCRIPTION}: cannot be used ({cause}); export the model again") from error


def _exported(folder: Path, system: str | None) -> SavedModel:
    about = read_description(folder)
    if system not in (None, about.system):
        raise UserError(f"{folder}: holds the system {about.system}, not {system}; export that one with --system")
    for name in dict.fromkeys([TOKENIZER, NGRAM, WHITENING, PARAMETERS, *about.checksums]):
        if not (folder / name).is_file():
            raise UserError(f"{folder / name}: is missing; copy the whole folder, or export the model again")
        if checksum(folder / name) != about.checksums.get(name):
            raise UserError(f"{folder / name}: is damaged (wrong checksum); copy it again, or export the model again")
    about = about.exported_to(folder.absolute())
    return SavedModel(about, folder / TOKENIZER, folder / NGRAM, folder / WHITENING, [folder / PARAMETERS])


def _in_experiment(layout: Layout, system: str | None) -> SavedModel:
    config = load_config(layout.config)
    remedy = f"bring it up to date with `jsa-asr run --expdir {layout.root}`"
    # The data may have been deleted since, to save space.
    known = {*systems(config, layout), *(path.name for path in layout.decode("jsa").parent.glob("*"))}
    system = system or next((name for name in DEFAULT_SYSTEMS if name in known), "jsa")
    if known and system not in known:
        raise UserError(f"{layout.root}: has no system {system}; choose from {', '.join(sorted(known))}")
    stamp = Stamp.read(layout.decode(system))
    if not (stamp and stamp.done):
        raise UserError(f"{layout.root}: is unfinished, since stage 4 has not tuned and decoded {system}; {remedy}")
    parameters = layout.models(system)
    changes = stamp.changed_settings(dict(flattened(config.model_dump(mode="json"))))
    changes += [f"{path} is missing" for path in (layout.tokenizer, layout.whitening, *parameters) if not path.exists()]
    digests = content_digests(layout.root, parameters)
    changes += [f"{name} has changed" for name, digest in digests.items() if stamp.inputs.get(name) != digest]
    if changes:
        raise UserError(f"{layout.root}: is stale ({changes[0]}); undo that, or {remedy}")
    model, tuning = chosen_model(config, layout, system), read_tuning(layout.decoding_weights(system), config.model)
    if "backbone" not in tuning.joint and model.proposal.kind != "none":  # dev has dropped it
        model = model.model_copy(update={"recogniser": RecogniserConfig(enabled=False)})
    about = Description(
        system=_really_held(layout, system),
        language=config.corpus.language,
        model=model,
        decode=config.decode,
        weights=tuning,
        mixed_precision=config.run.mixed_precision,
    )
    return SavedModel(about, layout.tokenizer, layout.ngram, layout.whitening, parameters)


def _really_held(layout: Layout, system: str) -> str:
    """A training that did not help on dev has kept the system that it started from."""
    summary = layout.system(system).summary
    if not (summary.exists() and read_record(summary)["kept_start"]):
        return system
    if system == "supervised":
        return "pretrained"
    if system == "finetuned":
        return _really_held(layout, layout.teacher())
    return _really_held(layout, "supervised") if layout.has("labelled") else "bootstrapped"
