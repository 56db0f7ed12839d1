"""Which column of a CoNLL file holds the tokens, and which the tags."""

from collections import Counter
from collections.abc import Sequence

from spanloop.formats.lines import LineError, find_column, fold
from spanloop.formats.options import ReadOptions
from spanloop.formats.token_tags import OUTSIDE, is_prefixed

TOKEN_NAMES = "token", "tokens", "word", "words", "form"
TAG_NAMES = "ner", "ner_tag", "ner_tags", "ne", "entity", "label", "labels", "tag", "tags", "upos", "pos"
SENTENCE_NAMES = "sentence", "sentence_#", "sentence#", "sentence_id", "sentence_idx", "sent_id", "sent"
# The syntactic chunks that CoNLL-2003 has beside its entities.
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}


def named(header: Sequence[str], names: Sequence[str]) -> int | None:
    folded = list(map(fold, header))
    return next((folded.index(name) for name in names if name in folded), None)


def tag_columns(columns: Sequence[Counter[str]]) -> list[int]:
    """Those that hold O and B-X tags, or O and a few bare labels."""

    def holds_tags(values: Counter[str]) -> bool:
        outside = sum(values[tag] for tag in OUTSIDE)
        marked = outside + sum(count for tag, count in values.items() if is_prefixed(tag))
        return 2 * marked > values.total() or (
            outside >= 0.2 * values.total() and len(values) <= max(2, values.total() / 3)
        )

    return [index for index, values in enumerate(columns) if holds_tags(values)]


def choose(columns: Sequence[Counter[str]], header: Sequence[str], options: ReadOptions, line: int) -> tuple[int, int]:
    """The token column and the tag column. `columns` counts the values of each."""

    def given(option: str | None, names: Sequence[str]) -> int | None:
        return find_column(option, header, len(columns), line) if option else named(header, names)

    token, tag = given(options.text_column, TOKEN_NAMES), given(options.tag_column, TAG_NAMES)
    numbering = [index for index, values in enumerate(columns) if len(columns) > 2 and all(map(str.isdigit, values))]
    rest = [index for index in range(len(columns)) if index != token and index not in numbering]
    if tag is None:
        tag = _tag_column(columns, rest, line, token is not None)
    if token is None:
        token = next((index for index in [*rest, *numbering] if index != tag), tag)
    if token == tag:
        raise LineError(
            line, "The tokens and the tags must be in different columns. Give --format lines for plain text."
        )
    return token, tag


def _tag_column(columns: Sequence[Counter[str]], rest: list[int], line: int, token_is_known: bool) -> int:
    found = [index for index in tag_columns(columns) if index in rest]
    if len(columns) == 2 and found[1:]:
        return 1
    labels = {index: {tag[2:] for tag in columns[index].keys() - OUTSIDE} for index in found}
    entities = [index for index in found if labels[index] - _PHRASES]
    # Parts of speech: the one column beside the tokens that says anything.
    others = [index for index in rest[not token_is_known :] if len(columns[index]) > 1] or rest[-1:]
    candidates = entities or found[-1:] or others
    if len(candidates) != 1:
        shown = "; ".join(
            f"{index + 1}: {', '.join(tag[:20] for tag, _ in columns[index].most_common(3))}" for index in candidates
        )
        raise LineError(line, f"Several columns could hold the tags ({shown}). Give --tag-column the number of one.")
    return candidates[0]
