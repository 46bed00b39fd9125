"""From a text as people write it to sentences, words and phonemes."""
