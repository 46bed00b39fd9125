import ai.onnxruntime.OrtEnvironment;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.nio.charset.StandardCharsets;
import javax.sound.sampled.AudioFileFormat;
import javax.sound.sampled.AudioFormat;
import javax.sound.sampled.AudioInputStream;
import javax.sound.sampled.AudioSystem;
import tilepass.Cancellation;
import tilepass.Model;
import tilepass.Voice;

/** Speaks the standard input through a Piper voice's package, on the CPU, into a WAV. */
public final class Speak {
  public static void main(String[] words) throws Exception {
    if (words.length < 2) {
      System.err.println("usage: Speak PACKAGE OUT.wav [ESPEAK_LIBRARY [ESPEAK_DATA]] < TEXT");
      System.exit(2);
    }
    OrtEnvironment.getEnvironment().setTelemetry(false);
    String text = new String(System.in.readAllBytes(), StandardCharsets.UTF_8);
    try (Model model = Model.open(new File(words[0]), null)) { // On a phone, give it an Npu.
      Voice voice = new Voice(model);
      if (voice.espeakVoice() == null) {
        throw new IllegalArgumentException("This voice does not take eSpeak's IPA. Give a Piper's.");
      }
      String library = words.length > 2 ? words[2] : "espeak-ng";
      Espeak espeak = new Espeak(library, words.length > 3 ? words[3] : null, voice.espeakVoice());
      ByteArrayOutputStream pcm = new ByteArrayOutputStream();
      voice.speak(text, espeak, new Cancellation(), samples -> append(samples, pcm)); // Or play them.
      AudioFormat format = new AudioFormat(voice.sampleRate(), 16, 1, true, false);
      AudioInputStream sound =
          new AudioInputStream(new ByteArrayInputStream(pcm.toByteArray()), format, pcm.size() / 2);
      AudioSystem.write(sound, AudioFileFormat.Type.WAVE, new File(words[1]));
    }
  }

  private static void append(float[] samples, ByteArrayOutputStream pcm) {
    for (float sample : samples) {
      int level = Math.round(Math.max(-1, Math.min(1, sample)) * Short.MAX_VALUE);
      pcm.write(level);
      pcm.write(level >> 8);
    }
  }
}
