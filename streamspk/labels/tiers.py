"""Which names an ELAN or Praat file means, since both a tier and a label's text may hold one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamspk.errors import StreamspkError
from streamspk.labels.reading import Label
from streamspk.names import is_reserved, name_key
from streamspk.times import clock

# Among them the tiers that ELAN and Praat offer for a new file.
_NOT_NAMES = {"", "default", "mary", "john", "bell", "labels", "names", "speech", "who"}
_NOT_NAMES |= {"speaker", "speakers", "turn", "turns"}
_MAX_NAME_WORDS = 4


class Was(NamedTuple):
    """The keys of the labels that the index has where a label lies."""

    by_model: set[str]
    now: set[str]


def resolve(
    labels: Sequence[Label], was: Callable[[Label], Was], is_known: Callable[[str], bool]
) -> list[Label]:
    """The labels, each with the name that it stands for as its text.

    An export has the name in both places. Where they differ, the one that was edited counts. In a
    tier that holds what was said, the tier's name counts.
    """
    tiers: dict[str | None, list[Label]] = {}
    for label in labels:
        tiers.setdefault(label.tier, []).append(label)
    resolved = tiers.pop(None, [])
    for tier, own in tiers.items():
        assert tier is not None
        is_generic = name_key(tier) in _NOT_NAMES and not is_known(tier)
        if _holds_words(own, is_known):
            names = [] if is_generic else [tier] * len(own)
        elif is_generic or _holds_several_people(tier, own, was, is_known):
            names = [label.text or "unknown" for label in own]
        else:
            is_intact = any(name_key(label.text) == name_key(tier) for label in own)
            names = [_edited(tier, label, was(label), is_intact) for label in own]
        resolved += [label._replace(text=name) for label, name in zip(own, names, strict=False)]
    return sorted(resolved, key=lambda label: label[:2])


def _holds_words(own: Sequence[Label], is_known: Callable[[str], bool]) -> bool:
    """Whether most of a tier's text is in sentences."""
    texts = [label.text for label in own if not is_reserved(label.text)]
    sentences = [
        text
        for text in set(texts)
        if (len(text.split()) > _MAX_NAME_WORDS or text.endswith(tuple("?!\u3002")) or _ends(text))
        and texts.count(text) == 1
        and not is_known(text)
    ]
    has_own_name = any(name_key(label.text) == name_key(label.tier or "") for label in own)
    return not has_own_name and 2 * sum(map(len, sentences)) > sum(map(len, texts))


def _ends(text: str) -> bool:
    """Whether it ends as a sentence does, and not as "Sammy Davis Jr." or "Ada L." do."""
    return text.endswith(".") and not text.istitle()


def _holds_several_people(
    tier: str, own: Sequence[Label], was: Callable[[Label], Was], is_known: Callable[[str], bool]
) -> bool:
    if is_known(tier) or any(name_key(label.text) == name_key(tier) for label in own):
        return False
    kept = {name_key(label.text) for label in own if name_key(label.text) in was(label).by_model}
    return len(kept) > 1


def _edited(tier: str, label: Label, was: Was, is_intact: bool) -> str:
    """Of a tier's name and a label's text, the one that the export did not have there."""
    own, text = name_key(tier), name_key(label.text)
    if text in ("", own):
        return tier
    if text in was.by_model:
        if is_intact and own in was.now and own not in was.by_model:
            raise StreamspkError(
                f"the label at {clock(label.start, 2)} says {label.text} on the tier {tier},"
                " and either could be the edit: make the two agree"
            )
        return tier
    return tier if text in was.now and own not in was.by_model and not is_intact else label.text
