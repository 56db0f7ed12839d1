"""A tagger's arrays and its few other facts, in one safetensors file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from spanloop.text.tags import TagScheme


def write_weights(file: Path, arrays: Mapping[str, NDArray[Any]], schemes: Sequence[TagScheme], **facts: Any) -> None:
    facts |= {"schemes": [{"labels": scheme.labels, "every_word": scheme.every_word} for scheme in schemes]}
    safetensors.numpy.save_file(
        {name: np.ascontiguousarray(array) for name, array in arrays.items()},
        file,
        {name: json.dumps(value) for name, value in facts.items()},
    )


def read_weights(file: Path) -> tuple[dict[str, NDArray[Any]], list[TagScheme], dict[str, Any]]:
    with safetensors.safe_open(file, "numpy") as opened:
        facts = {name: json.loads(value) for name, value in opened.metadata().items()}
    return safetensors.numpy.load_file(file), [TagScheme(**scheme) for scheme in facts.pop("schemes")], facts
