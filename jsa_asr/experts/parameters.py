"""Saving and loading the parameters that a model has learned. Frozen pretrained weights stay where they came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from jsa_asr import files
from jsa_asr.errors import UserError
from jsa_asr.formats import Migration
from jsa_asr.store.header import header, read_header


def learned(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    return {name: parameter.detach().to("cpu", copy=True) for name, parameter in learned(module).items()}


def write_tensors(path: Path, tensors: Mapping[str, Tensor], record: dict[str, Any]) -> None:
    contiguous = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    files.write_bytes(path, safetensors.torch.save(contiguous, header(record)))


def read_tensors(path: Path, migrate: Migration | None = None) -> tuple[dict[str, Tensor], dict[str, Any]]:
    record = read_header(path, migrate)
    return safetensors.torch.load_file(path), record


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def section(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Undo `prefixed`."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}


@torch.no_grad()
def restore(module: nn.Module, tensors: Mapping[str, Tensor], source: Path) -> None:
    parameters = learned(module)
    if {name: p.shape for name, p in parameters.items()} != {name: t.shape for name, t in tensors.items()}:
        raise UserError(f"{source}: these weights do not fit the model that the config describes; restore the config")
    for name, parameter in parameters.items():
        parameter.copy_(tensors[name])
