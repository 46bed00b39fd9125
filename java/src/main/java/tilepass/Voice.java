package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** From phonemes to sound, through what {@code piper build} or {@code kokoro build} wrote. */
public final class Voice {
  /** Takes each part of the sound as it comes: one channel, from -1 to 1. */
  public interface Sink {
    void onSamples(float[] samples);
  }

  private static final Pattern SPACES = Pattern.compile("[\\s\\p{Z}]+");
  private static final Pattern SOUND = Pattern.compile("[\\p{Ll}\\p{Lu}\\p{Lo}]");
  // Where a phrase that is too long is cut, the strongest first.
  private static final String[] BOUNDARIES = {"[.!?…]+[\"”)]* ", "[,;:—]+[\"”)]* ?", " "};
  private final Model model;
  private final FrontEnd front;

  /** The model's first speaker, as it was trained. The caller closes {@code model}. */
  public Voice(Model model) throws IOException {
    this(model, null, 1, 1);
  }

  /** These are {@code tilepass speak}'s --voice, --speed and --noise. */
  public Voice(Model model, String speaker, double speed, double noise) throws IOException {
    if (!(speed >= 0.25 && speed <= 4 && noise >= 0 && noise <= 2)) {
      throw new IllegalArgumentException("speed must be from 0.25 to 4, and noise from 0 to 2.");
    }
    Json recipe = model.manifest.get("recipe"), data = recipe.get("data");
    String name = recipe.exists() ? recipe.get("name").text() : "";
    if (data.get("version").numberOr(1) > 1) {
      throw new IllegalArgumentException("This voice is newer than the library. Upgrade that.");
    } else if (name.equals("piper")) {
      front = new PiperFrontEnd(data.get("config"), speaker, speed, noise);
    } else if (name.equals("kokoro")) {
      front = new KokoroFrontEnd(model, data, speaker, speed);
    } else {
      throw new IllegalArgumentException("This is no voice. Use piper build or kokoro build.");
    }
    this.model = model;
  }

  public int sampleRate() {
    return front.sampleRate();
  }

  /** The eSpeak voice whose IPA this one was trained on, or null if it has other symbols. */
  public String espeakVoice() {
    return front.espeakVoice();
  }

  /** Sentence by sentence. A symbol that the voice lacks is left out, and a letter logged. */
  public void speak(String text, Phonemizer phonemizer, Cancellation cancellation, Sink sink)
      throws OrtException {
    for (String sentence : phonemizer.sentences(text)) {
      StringBuilder known = new StringBuilder();
      for (String symbol : FrontEnd.symbolsOf(tidied(sentence))) {
        if (front.knows(symbol)) known.append(symbol);
        else if (SOUND.matcher(symbol).find()) Model.LOG.warning("The voice has no " + symbol);
      }
      if (SOUND.matcher(known).find()) speak(known.toString(), cancellation, sink);
    }
  }

  /** {@code phonemes} are as {@code tilepass speak --phonemes} takes them. */
  public void speak(String phonemes, Cancellation cancellation, Sink sink) throws OrtException {
    String tidy = tidied(phonemes), output = model.outputNames().iterator().next();
    for (String symbol : FrontEnd.symbolsOf(tidy)) {
      if (!front.knows(symbol)) {
        throw new IllegalArgumentException(
            String.format("This voice has no phoneme %s (U+%04X).", symbol, symbol.codePointAt(0)));
      }
    }
    if (!SOUND.matcher(tidy).find()) throw new IllegalArgumentException("There is nothing to say.");
    for (String run : runs(tidy)) {
      Map<String, OnnxTensor> inputs = new HashMap<>();
      try {
        front.fill(inputs, run);
        model.stream(inputs, cancellation, part -> sink.onSamples(samplesOf(part.get(output))));
      } finally {
        inputs.values().forEach(OnnxTensor::close);
      }
    }
  }

  private String tidied(String phonemes) {
    return front.spelled(SPACES.matcher(phonemes).replaceAll(" ").trim());
  }

  /** What is too long for the model is cut at the strongest boundary, nearest the middle. */
  private List<String> runs(String phonemes) {
    List<String> runs = new ArrayList<>();
    if (FrontEnd.symbolsOf(phonemes).size() <= front.mostPhonemes()) {
      runs.add(phonemes);
      return runs;
    }
    for (String boundary : BOUNDARIES) {
      int cut = 0, length = phonemes.length();
      for (Matcher found = Pattern.compile(boundary).matcher(phonemes); found.find(); ) {
        int end = found.end();
        boolean isNearer = Math.abs(2 * end - length) < Math.abs(2 * cut - length);
        Matcher sound = SOUND.matcher(phonemes);
        if (isNearer && sound.region(0, end).find() && sound.region(end, length).find()) cut = end;
      }
      if (cut == 0) continue;
      runs.addAll(runs(phonemes.substring(0, cut).trim()));
      runs.addAll(runs(phonemes.substring(cut).trim()));
      return runs;
    }
    throw new IllegalArgumentException("A word is too long for the voice. Add a space.");
  }

  private static float[] samplesOf(OnnxTensor tensor) {
    FloatBuffer buffer = tensor.getFloatBuffer();
    float[] samples = new float[buffer.remaining()];
    buffer.get(samples);
    return samples;
  }
}
