"""The paper's tagger, with a fit that a test can hold up or crash, by files in the folder that FAULTS names."""

import ctypes
import os
from pathlib import Path

from spanloop.taggers.crfsuite import CRFsuite


class Faulty(CRFsuite):
    def fit(self, examples, labels):
        folder = Path(os.environ["FAULTS"])
        while (folder / "hold").exists():
            ctypes.PyDLL(None).sleep(2)  # keeps the GIL, as CRFsuite does
        if (folder / "crash").exists():
            os.abort()
        super().fit(examples, labels)
