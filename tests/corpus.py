"""Small generated texts, whose right spans are known."""

import random
import re
from pathlib import Path

import pytest

from spanloop.formats import jsonl
from spanloop.formats.lines import Document
from spanloop.text.spans import Example, Span
from spanloop.text.words import join_tokens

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


_PARTS = {
    "DET": "the,a,this,every,some",
    "ADJ": "old,red,quiet,small,heavy,strange,well-known,bright",
    "NOUN": "dog,piano,city,garden,letter,stone,river,teacher,market,winter",
    "VERB": "sees,likes,finds,carries,paints,follows",
    "ADV": "often,slowly,never,rarely",
}
_CLAUSES = "DET ADJ ADJ NOUN VERB DET NOUN NOUN", "DET NOUN NOUN ADV VERB DET ADJ NOUN", "DET NOUN VERB ADV ADV"
POS_LABELS = list(_PARTS)


def pos_sentences(count, seed=0):
    """Every word has a span, often beside one of the same label. The full stop has none."""
    rng, made = random.Random(seed), {}
    while len(made) < count:
        labels = rng.choice(_CLAUSES).split()
        text, places = join_tokens(rng.choice(_PARTS[label].split(",")) for label in labels)
        spans = tuple(Span(start, end, label) for (start, end), label in zip(places.tolist(), labels, strict=True))
        made[text] = Example(f"{text}.", spans)
    return list(made.values())


def nested_sentences(count, seed=0):
    """Each place stands within the name of an organisation."""
    made = []
    for example in sentences(count, seed):
        text, spans, reach = "", [], 0
        for span in example.spans:
            text += example.text[reach : span.start]
            opening = len(text)
            text += "Bank of " * (span.label == "LOC") + example.text[span.start : span.end]
            spans.append(Span(len(text) - (span.end - span.start), len(text), span.label))
            spans += [Span(opening, len(text), "ORG")] * (span.label == "LOC")
            reach = span.end
        made.append(Example(text + example.text[reach:], tuple(sorted(spans))))
    return made


def write_jsonl(path, examples):
    lines = (jsonl.dump(Document(example.text), example.spans) + "\n" for example in examples)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def riddles(count, seed=0):
    """A name's label depends on a far-off word, of which its frozen vector says little."""
    rng, made = random.Random(seed), {}
    while len(made) < count:
        name, thing, when = (rng.choice(_WORDS[kind].split(",")) for kind in ("PER", "thing", "when"))
        label, cue = rng.choice([("PER", "that"), ("ORG", "this")])
        text = f"{name} saw the {thing} {when}, and {rng.choice(_WORDS['ORG'].split(','))} saw {cue} too."
        made[text] = Example(text, (Span(0, len(name), label),))
    return list(made.values())
