"""Other readings of a short utterance, which has no sentence to settle a doubtful word.

Greedy decoding takes "Awesome" where "Off" and "off" are likelier together. So the closest
runners-up are each decoded to the end, and readings with the same letters pool their probability.
"""

import math
from collections import defaultdict
from dataclasses import replace

from edged.whisper.decoding import GreedyDecoder
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.lexicon import Lexicon
from edged.whisper.reader import RANKED_TOKENS, Reader
from edged.words import letters_of

_MOST_RIVALS = 4
_FURTHEST_BEHIND = 1.5  # In nats.
# Above this log-probability, no other token can be so close.
_UNRIVALLED = -math.log1p(math.exp(-_FURTHEST_BEHIND))


def may_have_rivals(plain: Hypothesis) -> bool:
    count = len(plain.text_tokens)
    is_short = count <= RANKED_TOKENS and not plain.ran_away
    return is_short and min(plain.log_probabilities[:count]) < _UNRIVALLED


def likeliest_reading(
    plain: Hypothesis, lexicon: Lexicon, reader: Reader, decoder: GreedyDecoder
) -> Hypothesis:
    """`plain` has its audio in slot 0, and stands unless other words are likelier."""
    text, first = plain.text_tokens, plain.prompt_length
    reader.begin(plain.tokens[:first])
    turns = sorted(
        (behind, place, token)
        for place, runners_up in enumerate(reader.runners_up(text))
        for token, behind in runners_up.items()
        if behind <= _FURTHEST_BEHIND and lexicon.is_part_of_a_word(token)
    )[:_MOST_RIVALS]
    readings = [plain]
    # From the last to the first, so that the decoder still holds what comes before each.
    for behind, place, token in sorted(turns, key=lambda turn: -turn[1]):
        rival = replace(
            plain,
            tokens=plain.tokens[: first + place],
            log_probabilities=plain.log_probabilities[:place],
            finished=False,
        )
        rival.add(token, plain.log_probabilities[place] - behind)
        decoder.resume(rival, text[place + 1 :])
        if not rival.ran_away:
            readings.append(rival)

    alike = defaultdict(list)
    for reading in readings:
        alike[letters_of(lexicon.text_of(reading.text_tokens))].append(reading)
    best = max(alike.values(), key=lambda group: sum(math.exp(h.log_likelihood) for h in group))
    return plain if best[0] is plain else max(best, key=lambda each: each.log_likelihood)
