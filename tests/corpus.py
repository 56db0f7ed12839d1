"""Small generated texts, whose right spans are known."""

import random
import re
from pathlib import Path

import pytest

from spanloop.text.spans import Example, Span

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LABELS = ["PER", "ORG", "LOC"]

_WORDS = {
    "PER": "Alice,Bob,Maria Silva,Kenji,Olga Petrova,Ahmed,Grace,Tom Baker,Priya,Lucas,Ingrid,Chen Wei,Emma,David",
    "ORG": "Acme Corp,Siemens,Toyota,Red Cross,Nokia,Unicef,Airbus,Boeing,Samsung,Reuters",
    "LOC": "Oslo,Paris,New York,Nairobi,Lima,Tokyo,Cape Town,Berlin,Madrid,Cairo,Sydney,Toronto",
    "when": "yesterday,last spring,on short notice,after lunch,before dawn,this morning,in a hurry,once again",
    "thing": "contract,old piano,budget,long letter,red bicycle,report,broken printer,birthday cake,map,ticket",
}
_PATTERNS = [
    "{PER} flew to {LOC} {when}.",
    "{ORG} opened an office in {LOC} {when}.",
    "Did {PER} send the {thing} to {ORG}?",
    "Nobody could find the {thing} {when}.",
    "{PER} and {PER} argued about the {thing} in {LOC}.",
    "The {thing} from {LOC} reached {PER} {when}.",
    "Shares of {ORG} fell {when}, said {PER}.",
    "It rained {when}, so we left the {thing} indoors.",
]


def sentences(count, seed=0):
    rng, made = random.Random(seed), {}
    while len(made) < count:
        text, spans = "", []
        for index, part in enumerate(re.split("[{}]", rng.choice(_PATTERNS))):
            word = rng.choice(_WORDS[part].split(",")) if index % 2 else part
            if index % 2 and part in LABELS:
                spans.append(Span(len(text), len(text) + len(word), part))
            text += word
        made[text] = Example(text, tuple(spans))
    return list(made.values())


def shared_data(name):
    path = Path(__file__).parents[2] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is public data that is kept outside this repository")
    return path
