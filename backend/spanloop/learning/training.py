"""A model from a file's texts, in one go."""

from collections.abc import Callable, Sequence
from functools import partial

from spanloop.formats.lines import Document, labels_in, unlabelled_sample
from spanloop.learning.caveats import caveats
from spanloop.learning.contest import MIN_TEXTS, can_pay, contest
from spanloop.settings import Settings
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.text.chunks import Progress, prepare_all
from spanloop.text.spans import Example


def train(documents: Sequence[Document], settings: Settings, say: Callable[[str], None], show: Progress) -> Tagger:
    examples = [Example(document.text, document.spans) for document in documents if document.spans is not None]
    labels = labels_in(example.spans for example in examples)
    if len(examples) < len(documents):
        say(f'{len(documents) - len(examples):,} texts have no "spans" field, so they are left out of the examples.')
    named = {f"text {index:,}": Example(one.text, one.spans or ()) for index, one in enumerate(documents, 1)}
    for caveat in caveats(named, settings.tagger):
        say(caveat)
    model, unlabelled = catalog.make_tagger(settings), list(unlabelled_sample(documents).values())
    is_default = isinstance(model, catalog.tagger_class(catalog.DEFAULT))
    if settings.has_head_start and not is_default:
        say(f"Only the default tagger takes terms or a start model, so {settings.tagger} ignores them.")
    prepare_all(model.prepare, [example.text for example in examples] + (unlabelled if is_default else []), show)
    model.study(unlabelled)
    say(f"Learning {', '.join(labels)} from {len(examples):,} texts.")
    model.on_progress = partial(show, "Fitting")
    if can_pay(examples, settings):
        verdict, tuned = contest(examples, labels, settings, unlabelled, on_progress=model.on_progress)
        say(f"The fine-tuned model {verdict}.")
        if tuned:
            return tuned
    elif settings.fine_tune:
        say(f"Fine-tuning needs --tagger auto, {MIN_TEXTS} texts and {settings.fine_tune_words:,} words.")
    model.fit(examples, labels)
    return model
