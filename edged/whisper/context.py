"""A second decoding, after the text that came before, which knows its names and its subject.

Whisper can recite such a prompt, or loop on it. So the first decoding never sees it, and the
second counts only where it says nearly the same.
"""

import math

from rapidfuzz.distance import Indel

from edged.jobs import Context
from edged.whisper.backend import MOST_SKIMMED
from edged.whisper.decoding import GreedyDecoder
from edged.whisper.dimensions import TEXT_POSITIONS
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.lexicon import Lexicon
from edged.words import letters_of

# Below either, this is likelier a command than running speech, and there is little to gain.
_FEWEST_TOKENS = 24
_FEWEST_TEXT_TOKENS = 8
_LONGEST_TEXT = TEXT_POSITIONS // 2
_DOUBTFUL = math.log(0.6)
_LEAST_LIKENESS = 0.8


def in_context(
    plain: Hypothesis, context: Context, lexicon: Lexicon, decoder: GreedyDecoder
) -> Hypothesis:
    """The better of `plain`, whose audio is in slot 0, and the same audio after `context`."""
    if context.language != lexicon.language_of(plain.tokens) or not _may_gain(plain, lexicon):
        return plain
    before = lexicon.context(context.text, MOST_SKIMMED - plain.prompt_length)
    if len(before) <= _FEWEST_TOKENS:
        return plain
    again = decoder.decode_after(before, plain)
    old, new = (letters_of(lexicon.text_of(each.text_tokens)) for each in (plain, again))
    is_close = Indel.normalized_similarity(old, new) >= _LEAST_LIKENESS
    return again if is_close and not again.ran_away else plain


def _may_gain(plain: Hypothesis, lexicon: Lexicon) -> bool:
    """Punctuation is nearly always in doubt, so only words count."""
    return _FEWEST_TEXT_TOKENS <= len(plain.text_tokens) <= _LONGEST_TEXT and any(
        log_probability < _DOUBTFUL and lexicon.is_part_of_a_word(token)
        for token, log_probability in zip(plain.text_tokens, plain.log_probabilities, strict=False)
    )
