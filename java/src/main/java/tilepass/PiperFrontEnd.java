package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

final class PiperFrontEnd implements FrontEnd {
  private static final String START = "^", PAD = "_", END = "$";
  // A pinyin voice is padded after a syllable's tone and after a pause, not after every symbol.
  private static final List<String> PINYIN_PADDED = FrontEnd.symbolsOf("12345。？！.?!—…、，：；,:; ");
  private final Json config, ids;
  private final String kind;
  private final Set<String> known = new HashSet<>();
  private final Pattern symbol;
  private final float[] scales;
  private final long speaker;

  PiperFrontEnd(Json config, String speaker, double speed, double noise) {
    this.config = config;
    this.ids = config.get("phoneme_id_map");
    this.kind = config.get("phoneme_type").text();
    this.speaker = numberOf(speaker);
    Json given = config.get("inference");
    this.scales =
        new float[] {
          (float) (given.get("noise_scale").real() * noise),
          (float) (given.get("length_scale").real() / speed),
          (float) (given.get("noise_w").real() * noise)
        };
    // Piper's trainer gives ids to diphthongs that the voice never learnt, unless it names them.
    Set<String> clusters = new HashSet<>();
    for (Json cluster : config.get("vowel_clusters").items()) {
      clusters.add(cluster.items().stream().map(Json::text).collect(Collectors.joining()));
    }
    List<String> symbols = new ArrayList<>(ids.fields().keySet());
    if (!kind.equals("pinyin")) {
      symbols.removeIf(one -> FrontEnd.symbolsOf(one).size() != 1 && !clusters.contains(one));
    }
    symbols.sort(Comparator.comparingInt(String::length).reversed());
    symbol = Pattern.compile(symbols.stream().map(Pattern::quote).collect(Collectors.joining("|")));
    known.addAll(FrontEnd.symbolsOf(String.join("", symbols)));
    known.removeAll(Arrays.asList(START, PAD, END));
  }

  /** By name or, where no speaker has that name, by number. */
  private long numberOf(String speaker) {
    Json names = config.get("speaker_id_map");
    long count = config.get("num_speakers").number();
    if (speaker == null) return config.get("default_speaker_id").numberOr(0);
    if (names.get(speaker).exists()) return names.get(speaker).number();
    if (speaker.matches("[0-9]{1,9}") && Long.parseLong(speaker) < count) return Long.parseLong(speaker);
    throw new IllegalArgumentException(
        "There is no speaker " + speaker + ". Give a name, or a number below " + count + ".");
  }

  @Override
  public int sampleRate() {
    return (int) config.get("audio").get("sample_rate").number();
  }

  @Override
  public int mostPhonemes() {
    return 600;
  }

  @Override
  public boolean knows(String symbol) {
    return known.contains(symbol);
  }

  @Override
  public String espeakVoice() {
    return kind.equals("espeak") ? config.get("espeak").get("voice").text() : null;
  }

  @Override
  public String spelled(String phonemes) {
    if (kind.equals("pinyin")) return phonemes.replaceAll("(?<![a-zØ])(?=[aeo])", "Ø");
    boolean hasAccentsApart = kind.equals("espeak") || kind.equals("text");
    return hasAccentsApart ? Normalizer.normalize(phonemes, Normalizer.Form.NFD) : phonemes;
  }

  @Override
  public void fill(Map<String, OnnxTensor> inputs, String phonemes) throws OrtException {
    List<String> marks = new ArrayList<>();
    for (Matcher found = symbol.matcher(START + phonemes); found.find(); ) {
      marks.add(found.group());
      if (!kind.equals("pinyin") || PINYIN_PADDED.contains(found.group())) marks.add(PAD);
    }
    marks.add(END);
    long[] numbers =
        marks.stream().flatMap(m -> ids.get(m).items().stream()).mapToLong(Json::number).toArray();
    inputs.put("input", FrontEnd.tensorOf(new long[][] {numbers}));
    inputs.put("input_lengths", FrontEnd.tensorOf(new long[] {numbers.length}));
    inputs.put("scales", FrontEnd.tensorOf(scales));
    if (config.get("num_speakers").number() > 1) {
      inputs.put("sid", FrontEnd.tensorOf(new long[] {speaker}));
    }
  }
}
