package tilepass;

/** Text to a voice's own symbols, which the app supplies. examples/java has one for Piper. */
public interface Phonemizer {
  /** The phonemes of each sentence, with its punctuation. */
  Iterable<String> sentences(String text);
}
