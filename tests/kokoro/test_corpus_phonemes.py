from tilepass.kokoro.phonemes import KokoroReader
from tilepass.speech.corpus import read_corpus


def test_the_built_in_corpus_has_the_phonemes_of_its_text():
    for phrase in read_corpus():
        assert KokoroReader().read_whole(phrase.text).phonemes == phrase.phonemes
