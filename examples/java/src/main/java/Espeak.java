import com.sun.jna.Library;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.ptr.PointerByReference;
import java.nio.charset.StandardCharsets;
import java.text.BreakIterator;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import tilepass.Phonemizer;

/** IPA for a Piper voice, from eSpeak NG. That is GPLv3, which then covers an app that links it. */
final class Espeak implements Phonemizer {
  /** From speak_lib.h. The library has one state for the whole process. */
  public interface Api extends Library {
    int espeak_Initialize(int output, int bufferLength, String dataFolder, int options);

    int espeak_SetVoiceByName(String name);

    String espeak_TextToPhonemes(PointerByReference text, int textMode, int phonemeMode);
  }

  private static final int NO_PLAYBACK = 2, DO_NOT_EXIT = 0x8000, UTF8 = 1, IPA = 2;
  // eSpeak drops the mark at the end of a clause, and a voice takes its melody from it.
  private static final Pattern CLAUSE =
      Pattern.compile("(.+?)(?:([,;:.!?])[,;:.!?\"”)]*(?:\\s+|$)|$)", Pattern.DOTALL);
  private final Api api;

  /** With a null {@code dataFolder}, eSpeak looks where it was installed. */
  Espeak(String library, String dataFolder, String voice) {
    api = Native.load(library, Api.class, Map.of(Library.OPTION_STRING_ENCODING, "UTF-8"));
    api.espeak_Initialize(NO_PLAYBACK, 0, dataFolder, DO_NOT_EXIT);
    if (api.espeak_SetVoiceByName(voice) != 0) {
      throw new IllegalArgumentException("eSpeak NG has no voice " + voice + ", or no data.");
    }
  }

  @Override
  public List<String> sentences(String text) {
    List<String> sentences = new ArrayList<>();
    BreakIterator ends = BreakIterator.getSentenceInstance();
    ends.setText(text);
    for (int start = 0, end; (end = ends.next()) != BreakIterator.DONE; start = end) {
      StringBuilder said = new StringBuilder();
      for (Matcher clause = CLAUSE.matcher(text.substring(start, end)); clause.find(); ) {
        said.append(ipa(clause.group(1))).append(clause.group(2) == null ? "" : clause.group(2));
        said.append(' ');
      }
      sentences.add(said.toString().trim());
    }
    return sentences;
  }

  private String ipa(String words) {
    byte[] bytes = (words + "\0").getBytes(StandardCharsets.UTF_8);
    try (Memory text = new Memory(bytes.length)) {
      text.write(0, bytes, 0, bytes.length);
      List<String> parts = new ArrayList<>();
      for (PointerByReference rest = new PointerByReference(text); rest.getValue() != null; ) {
        parts.add(api.espeak_TextToPhonemes(rest, UTF8, IPA));
      }
      return String.join(" ", parts).replaceAll("\\([a-z-]+\\)", "").trim(); // A change of language.
    }
  }
}
