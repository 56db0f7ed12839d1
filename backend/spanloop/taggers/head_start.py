"""Hints from term lists and from an existing model: the first pre-labels, and then features of the default tagger."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from spanloop.formats.term_lists import read_terms
from spanloop.formats.token_tags import parse_tags
from spanloop.settings import Settings
from spanloop.taggers.features import entity_featurizer
from spanloop.taggers.memory import Memory
from spanloop.taggers.readings import Reading
from spanloop.taggers.spelling import Hashes, spell
from spanloop.taggers.term_matching import Terms
from spanloop.taggers.weight_files import read_weights, write_weights
from spanloop.text.arrays import Floats
from spanloop.text.chunks import chunks
from spanloop.text.layers import outermost
from spanloop.text.spans import Span
from spanloop.text.tags import OUTSIDE, EdgeScheme, Tags, TagScheme
from spanloop.text.words import Offsets

logger = logging.getLogger(__name__)

FILE = "head-start.safetensors"
_SYNONYMS = [
    {"per", "pers", "person", "persons", "people"},
    {"loc", "location", "locations", "place", "gpe"},
    {"org", "organization", "organisation", "organizations", "organisations"},
    {"misc", "miscellaneous"},
]
# Before any annotation, the chance that a word's tag is wrong, if it has a hint and if not.
_HINTED_DOUBT, _OTHER_DOUBT = 0.3, 0.05


class Hints(NamedTuple):
    """For the words of several texts, end to end."""

    tags: Tags  # [word, source], in the source's own scheme
    schemes: Sequence[EdgeScheme]
    names: Mapping[str, str]

    @property
    def features(self) -> Hashes:
        """[word, source]."""
        hashes = np.empty(self.tags.shape, np.uint32)
        for source, scheme in enumerate(self.schemes):
            kinds = zip(scheme.label_of.tolist(), scheme.opens.tolist(), scheme.unfinished.tolist(), strict=True)
            own = [crc32(ascii((source, ("", *scheme.labels)[label], *edges)).encode()) for label, *edges in kinds]
            hashes[:, source] = np.array(own)[self.tags[:, source]]
        return hashes

    def votes(self, scheme: EdgeScheme) -> Floats:
        """[word, tag]: 1 where a source gives the word that tag, other than O."""
        votes = np.zeros((len(self.tags), scheme.size), np.float32)
        for own, tags in zip(self.schemes, self.tags.T, strict=True):
            votes[np.arange(len(tags)), own.renumbered(scheme, self.names)[tags]] = 1
        votes[:, OUTSIDE] = 0
        return votes


@dataclass(frozen=True)
class HeadStart:
    settings: Settings
    terms: Terms = field(default_factory=lambda: Terms.of({}))
    term_labels: tuple[str, ...] = ()
    model: str | None = None
    model_tags: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)  # the project's label for each of the sources' that has one
    made_of: object = None

    def updated(self, settings: Settings, labels: Sequence[str]) -> HeadStart:
        """That of the settings: this one, if they and the term lists are as they were."""
        lists = read_terms(settings.terms)
        made_of = lists, settings.start_model, settings.label_map, tuple(labels)
        if made_of == self.made_of:
            return self
        tags = _tags_of(settings.start_model) if settings.start_model else ()
        offered = [*lists, *_labels_in(tags)]
        names = {name: label for name in offered if (label := _match(name, labels, settings.label_map))}
        if labels and (unmatched := sorted(set(offered) - names.keys())):
            logger.warning(
                "No label is called %s, so these give no pre-labels. See SPANLOOP_LABEL_MAP.", unmatched[:20]
            )
        return HeadStart(settings, Terms.of(lists), tuple(lists), settings.start_model, tags, names, made_of)

    def prepare(self, texts: Sequence[str]) -> Iterator[None]:
        if model := self.model or self.settings.start_model:
            yield from entity_featurizer(self.settings, model).prepare(texts)

    def hints(self, texts: Sequence[str]) -> Hints:
        if not self._schemes:
            return Hints(np.empty((sum(len(spell(text).words) for text in texts), 0), np.int32), [], {})
        return Hints(np.concatenate(self._tags(texts)), self._schemes, self.names)

    def read(self, texts: Sequence[str]) -> list[Reading]:
        """The hints alone. Of those that overlap, the longest stays, and a listed term before the model's guess."""
        readings = []
        for text, tags in zip(texts, self._tags(texts), strict=True):
            words, found = spell(text).words, dict[tuple[int, int], Span]()
            for scheme, own in zip(self._schemes, tags.T, strict=True):
                for span in scheme.spans(own, words, np.full(len(words), 1 - _HINTED_DOUBT, np.float32)):
                    if label := self.names.get(span.label):
                        found.setdefault((span.start, span.end), Span(span.start, span.end, label, span.score))
            doubt = np.where(tags.any(axis=1), _HINTED_DOUBT, _OTHER_DOUBT)
            readings.append(Reading.from_doubt(sorted(outermost(found.values())), doubt.tolist()))
        return readings

    def save(self, folder: Path) -> None:
        (folder / FILE).unlink(missing_ok=True)
        if self._schemes:
            facts = {name: getattr(self, name) for name in ("term_labels", "model", "model_tags", "names")}
            write_weights(folder / FILE, vars(self.terms), [], **facts)

    @classmethod
    def restore(cls, folder: Path, settings: Settings) -> HeadStart:
        if not (folder / FILE).exists():
            return cls(settings)
        arrays, _, facts = read_weights(folder / FILE)
        return cls(settings, Terms(*(arrays[one.name] for one in fields(Terms))), **facts)

    @cached_property
    def _schemes(self) -> list[EdgeScheme]:
        """Of the sources that there are: the terms, and then the model."""
        return [EdgeScheme(labels) for labels in (self.term_labels, _labels_in(self.model_tags)) if labels]

    @cached_property
    def _memory(self) -> Memory[Tags]:
        return Memory(len)

    def _tags(self, texts: Sequence[str]) -> list[Tags]:
        """[word, source] for each text."""
        found = self._memory.recall(texts)
        for chunk in chunks(dict.fromkeys(text for text in texts if text not in found), len):
            sources = [[self.terms.find(text, self.term_labels) for text in chunk]] if self.term_labels else []
            sources += [self._predicted(chunk, self.model)] if self.model else []
            for text, *spans in zip(chunk, *sources, strict=True):
                pairs = zip(self._schemes, spans, strict=True)
                found[text] = np.column_stack([scheme.tags(own, spell(text).words) for scheme, own in pairs])
            self._memory.keep({text: found[text] for text in chunk})
        return [found[text] for text in texts]

    def _predicted(self, texts: Sequence[str], model: str) -> list[list[Span]]:
        return [
            self.spans_of(text.vectors[:, 1].astype(int), text.words) if len(text.words) else []
            for text in entity_featurizer(self.settings, model).features(texts)
        ]

    def spans_of(self, tags: Tags, words: Offsets) -> list[Span]:
        """`tags` are places in `model_tags`."""
        scheme, as_bio = self._bio
        return scheme.spans(as_bio[tags], words, np.ones(len(words), np.float32))

    @cached_property
    def _bio(self) -> tuple[TagScheme, Tags]:
        scheme, parsed = TagScheme(_labels_in(self.model_tags)), map(parse_tags(self.model_tags).get, self.model_tags)
        return scheme, np.array([scheme.begin[tag[1]] + (tag[0] not in "BSU") if tag else OUTSIDE for tag in parsed])


def _tags_of(model: str) -> tuple[str, ...]:
    from spanloop.taggers.encoder import entity_tags

    return entity_tags(model)


def _labels_in(tags: Sequence[str]) -> list[str]:
    return sorted({tag[1] for tag in parse_tags(tags).values() if tag})


def _match(name: str, labels: Sequence[str], label_map: Mapping[str, str]) -> str | None:
    """The label of that name, in any letter case, or else the one label that means the same."""
    # The operator's map serves all projects, and some may lack the label that it names.
    for one in [*(to for given, to in label_map.items() if given.casefold() == name.casefold()), name]:
        meanings = next((group for group in _SYNONYMS if one.casefold() in group), set())
        for wanted, fold in ({one}, str), ({one.casefold()}, str.casefold), (meanings, str.casefold):
            if len(found := [label for label in labels if fold(label) in wanted]) == 1:
                return found[0]
    return None
