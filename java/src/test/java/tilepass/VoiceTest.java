package tilepass;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import ai.onnxruntime.OnnxTensor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;

/** tests/speech/test_vectors.py holds Python to the same file, and explains it. */
class VoiceTest {
  private final Json vectors;

  VoiceTest() throws IOException {
    byte[] text = Files.readAllBytes(Paths.get("../tests/speech/vectors.json"));
    vectors = Json.parse(new String(text, StandardCharsets.UTF_8));
  }

  @TestFactory
  Stream<DynamicTest> makesTheSharedVectors() {
    return vectors.get("cases").items().stream()
        .map(one -> dynamicTest(one.get("about").text(), () -> check(one)));
  }

  @Test
  void whatAPhonemizerGivesIsSpokenWithoutWhatTheVoiceLacks() throws Exception {
    Recorder model = new Recorder("kokoro");
    Phonemizer lines = text -> Arrays.asList(text.split("\n"));
    new Voice(model).speak("a*b\n...\nb", lines, new Cancellation(), samples -> {});
    assertEquals(2, model.runs.size());
    assertArrayEquals(new double[] {0, 43, 44, 0}, model.runs.get(0).get("input_ids"));
  }

  private void check(Json one) throws Exception {
    if (!one.get("runs").exists()) {
      assertThrows(IllegalArgumentException.class, () -> runsOf(one));
      return;
    }
    List<Map<String, double[]>> runs = runsOf(one);
    assertEquals(one.get("runs").items().size(), runs.size());
    for (int at = 0; at < runs.size(); at++) {
      Map<String, Json> expected = one.get("runs").items().get(at).fields();
      assertEquals(expected.keySet(), runs.get(at).keySet());
      for (String name : expected.keySet()) {
        double[] numbers = expected.get(name).items().stream().mapToDouble(Json::real).toArray();
        assertArrayEquals(numbers, runs.get(at).get(name), 1e-6, name);
      }
    }
  }

  private List<Map<String, double[]>> runsOf(Json one) throws Exception {
    Recorder model = new Recorder(one.get("recipe").text());
    Json speaker = one.get("speaker"), speed = one.get("speed"), noise = one.get("noise");
    Voice voice =
        new Voice(
            model,
            speaker.exists() ? speaker.text() : null,
            speed.exists() ? speed.real() : 1,
            noise.exists() ? noise.real() : 1);
    int times = (int) one.get("times").numberOr(1);
    String phonemes = String.join("", Collections.nCopies(times, one.get("phonemes").text()));
    voice.speak(phonemes, new Cancellation(), samples -> {});
    return model.runs;
  }

  private Json manifestOf(String recipe) {
    Json manifest = Json.parse("{\"format\": \"test\", \"version\": 1, \"outputs\": {\"y\": {}}}");
    manifest.fields().put("recipe", vectors.get("recipes").get(recipe));
    return manifest;
  }

  /** Notes the inputs that it gets. */
  private final class Recorder extends Model {
    final List<Map<String, double[]>> runs = new ArrayList<>();

    Recorder(String recipe) {
      super(manifestOf(recipe), "test", 1);
    }

    @Override
    public int stream(Map<String, OnnxTensor> inputs, Cancellation stop, Listener listener) {
      Map<String, double[]> run = new HashMap<>();
      inputs.forEach(
          (name, tensor) -> {
            IntStream places = IntStream.range(0, (int) tensor.getInfo().getNumElements());
            boolean isFloat = tensor.getFloatBuffer() != null;
            double[] all =
                places
                    .mapToDouble(
                        n -> isFloat ? tensor.getFloatBuffer().get(n) : tensor.getLongBuffer().get(n))
                    .toArray();
            if (name.equals("style")) all = Arrays.stream(all).distinct().toArray();
            run.put(name, all.length > 100 ? new double[] {all.length} : all);
          });
      runs.add(run);
      return 0;
    }

    @Override
    byte[] data(String name) {
      ByteBuffer rows = ByteBuffer.allocate(510 * 256 * 4).order(ByteOrder.LITTLE_ENDIAN);
      while (rows.hasRemaining()) rows.putFloat(rows.position() / (256 * 4));
      return rows.array();
    }

    @Override
    int execute(Tensors values, Cancellation cancellation, Listener listener) {
      throw new UnsupportedOperationException();
    }

    @Override
    void openSessions() {}

    @Override
    void closeSessions() {}
  }
}
