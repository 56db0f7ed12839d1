"""A tagger's arrays and its few other facts, in one safetensors file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from spanloop.text.tags import TagScheme


def write_weights(file: Path, arrays: Mapping[str, NDArray[Any]], schemes: Sequence[TagScheme], **facts: Any) -> None:
    facts |= {"schemes": [{"labels": scheme.labels, "every_word": scheme.every_word} for scheme in schemes]}
    whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {name: json.dumps(value) for name, value in facts.items()}
    file.write_bytes(safetensors.numpy.save(whole, metadata | {"checksum": _checksum(whole, metadata)}))


def read_weights(file: Path) -> tuple[dict[str, NDArray[Any]], list[TagScheme], dict[str, Any]]:
    with safetensors.safe_open(file, "numpy") as opened:
        metadata, arrays = dict(opened.metadata()), {name: opened.get_tensor(name) for name in opened.offset_keys()}
    if metadata.pop("checksum") != _checksum(arrays, metadata):
        raise ValueError(f"{file.name} does not match its checksum")
    facts = {name: json.loads(value) for name, value in metadata.items()}
    return arrays, [TagScheme(**scheme) for scheme in facts.pop("schemes")], facts


def _checksum(arrays: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]) -> str:
    """safetensors has none, and damaged weights would give wrong spans in silence."""
    return str(
        crc32(json.dumps([metadata, {name: crc32(arrays[name].data) for name in arrays}], sort_keys=True).encode())
    )
