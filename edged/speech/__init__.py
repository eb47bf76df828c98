"""From samples to utterances, and from successive guesses to steady text."""
