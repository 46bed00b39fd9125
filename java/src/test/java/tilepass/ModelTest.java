package tilepass;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** scripts/check_runners.py builds the models, notes what tilepass run gives, and starts these. */
class ModelTest {
  private static Path folder;
  private static Json cases;
  private static Npu emulator;

  @BeforeAll
  static void readCases() throws Exception {
    OrtEnvironment.getEnvironment().setTelemetry(false);
    folder = Paths.get(System.getProperty("cases", "run scripts/check_runners.py"));
    byte[] text = Files.readAllBytes(folder.resolve("cases.json"));
    Json all = Json.parse(new String(text, StandardCharsets.UTF_8));
    cases = all.get("cases");
    emulator = new Npu("SM8550P", all.get("provider").text(), all.get("backend").text());
  }

  @TestFactory
  Stream<DynamicTest> matchesTilepassRun() {
    return cases.fields().keySet().stream().map(name -> dynamicTest(name, () -> check(name)));
  }

  @ParameterizedTest
  @ValueSource(strings = {"windows, cpu", "windows, emulator", "two graphs, emulator", "drop-in, emulator"})
  void openingTwentyTimesDoesNotGrow(String name) throws Exception {
    for (int round = 0; round < 10; round++) check(name);
    long threads = count("/proc/self/task"), files = count("/proc/self/fd");
    // A leak shows in every batch. A step of the JVM's or the allocator's own shows in one.
    long[] grown = new long[3];
    for (int batch = 0; batch < grown.length; batch++) {
      long before = residentKilobytes();
      for (int round = 0; round < 20; round++) check(name);
      grown[batch] = residentKilobytes() - before;
    }
    String growth = name + " grew by " + Arrays.toString(grown) + " kB";
    System.out.println(growth);
    assertTrue(Arrays.stream(grown).min().getAsLong() < 4_000, growth);
    assertTrue(count("/proc/self/task") <= threads + 4 && count("/proc/self/fd") <= files + 4);
  }

  @Test
  void aCancelledStreamStopsAndTheModelRunsAgain() throws Exception {
    Json one = cases.get("windows, cpu");
    try (Model model = open(one)) {
      AtomicInteger parts = new AtomicInteger();
      Cancellation cancellation = new Cancellation();
      Model.Listener cancelling =
          part -> {
            parts.incrementAndGet();
            cancellation.cancel();
          };
      assertThrows(
          CancellationException.class, () -> model.stream(inputs(one), cancellation, cancelling));
      assertEquals(1, parts.getAndSet(0));
      model.stream(inputs(one), new Cancellation(), part -> parts.incrementAndGet());
      assertTrue(parts.get() > 2);
    }
  }

  @Test
  void closingFromAnotherThreadEndsTheRun() throws Exception {
    Json one = cases.get("windows, emulator");
    Model model = open(one);
    CountDownLatch begun = new CountDownLatch(1);
    Thread closer =
        new Thread(
            () -> {
              try {
                begun.await();
                model.close();
              } catch (Exception error) {
                throw new IllegalStateException(error);
              }
            });
    closer.start();
    Model.Listener untilClosing =
        part -> {
          begun.countDown();
          while (closer.getState() != Thread.State.BLOCKED) Thread.yield();
        };
    assertThrows(
        CancellationException.class,
        () -> model.stream(inputs(one), new Cancellation(), untilClosing));
    closer.join();
    assertThrows(IllegalStateException.class, () -> model.run(inputs(one)));
  }

  @Test
  void aListenerMayClose() throws Exception {
    Json one = cases.get("windows, cpu");
    Model model = open(one);
    assertThrows(
        CancellationException.class,
        () -> model.stream(inputs(one), new Cancellation(), part -> model.close()));
    model.close();
  }

  @Test
  void whatCannotRunIsRefusedByName(@TempDir Path empty) throws Exception {
    File windows = path(cases.get("windows, cpu")), dropIn = path(cases.get("drop-in, emulator"));
    assertRefused("only on the NPU of the sm8550", () -> Model.open(dropIn, null));
    File plain = new File(windows, "host/npu.trim.onnx");
    assertRefused("no package or whole drop-in", () -> Model.open(plain, null));
    byte[] manifest = Files.readAllBytes(windows.toPath().resolve("package.json"));
    Files.write(empty.resolve("package.json"), manifest);
    assertRefused("missing or damaged", () -> Model.open(empty.toFile(), null));
    assertRefused("no npu/ for the CPU", () -> Model.open(empty.toFile(), new Npu("sm8750")));
    Files.createSymbolicLink(empty.resolve("npu"), windows.toPath().resolve("npu"));
    assertRefused("a link that leads outside", () -> Model.open(empty.toFile(), null));
    Files.write(empty.resolve("package.json"), Arrays.copyOf(manifest, manifest.length / 2));
    assertRefused("not valid JSON", () -> Model.open(empty.toFile(), null));
    try (Model model = Model.open(windows, null)) {
      Map<String, OnnxTensor> inputs = inputs(cases.get("windows, cpu"));
      inputs.put("mel", inputs(cases.get("loud, emulator")).get("mel"));
      assertRefused("length of the other inputs", () -> model.run(inputs));
    }
  }

  @Test
  void aPhoneGetsItsOwnBinaryOrItsTwins() throws Exception {
    List<String> built = Arrays.asList("sm8450", "sm8550", "sm8750", "sm8850", "sc8380xp");
    assertEquals("sm8750", Chips.binaryFor("SM8750P", built));
    assertEquals("sm8750", Chips.binaryFor("SM8750-3-AB", built));
    assertEquals("sm8550", Chips.binaryFor("QCM8550", built));
    assertEquals("sm8450", Chips.binaryFor("SM8475", built));
    assertEquals("sc8380xp", Chips.binaryFor("SC8380XP", built));
    for (String other : new String[] {"SM8850L", "SM8650", "Tensor G4", ""}) {
      assertNull(Chips.binaryFor(other, built));
    }
  }

  @Test
  void aChipThatThePackageLacksGetsTheCpuAndAWarning() throws Exception {
    Json one = cases.get("windows, cpu");
    List<String> said = new ArrayList<>();
    Model.LOG.setFilter(record -> !said.add(record.getMessage()));
    try (Model model = Model.open(path(one), new Npu("Tensor G4"))) {
      assertFalse(model.isOnNpu());
      check(one, model);
    } finally {
      Model.LOG.setFilter(null);
    }
    assertTrue(said.toString().contains("no binary for Tensor G4, only for [sm8550]"));
  }

  @Test
  void theClocksAreRaisedOnlyRoundARun() throws Exception {
    Json one = cases.get("two graphs, emulator");
    try (Model model = open(one)) {
      assertTrue(model.isOnNpu() && !model.clocks.areRaised());
      model.stream(inputs(one), new Cancellation(), part -> assertTrue(model.clocks.areRaised()));
      for (int tries = 0; tries < 40 && model.clocks.areRaised(); tries++) {
        Thread.sleep(Clocks.LINGER_MS);
      }
      assertFalse(model.clocks.areRaised());
      check(one, model);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"drop-in, emulator", "two graphs, emulator"})
  void aRestartOfTheNpuLoadsTheModelAgain(String name) throws Exception {
    Json one = cases.get(name);
    Model real = open(one);
    real.closeSessions();
    AtomicInteger opened = new AtomicInteger(), runs = new AtomicInteger();
    Model crashing =
        new Model(real.manifest, real.manifest.get("format").text(), Integer.MAX_VALUE) {
          @Override
          int execute(Tensors values, Cancellation stop, Listener listener) throws OrtException {
            if (runs.incrementAndGet() == 1) throw new OrtException("NPU crashed. SSR detected.");
            return real.execute(values, stop, listener);
          }

          @Override
          byte[] data(String name) throws IOException {
            return real.data(name);
          }

          @Override
          void openSessions() throws OrtException {
            opened.incrementAndGet();
            real.openSessions();
          }

          @Override
          void closeSessions() throws OrtException {
            real.closeSessions();
          }
        };
    try (Model model = crashing) {
      check(one, model);
      assertEquals(2, opened.get());
      Model.Listener late =
          part -> {
            throw new OrtException("NPU crashed.");
          };
      assertRefused("NPU crashed", () -> model.stream(inputs(one), new Cancellation(), late));
      assertEquals(3, runs.get());
      check(one, model);
      assertEquals(3, opened.get());
    }
  }

  @Test
  void aDamagedCopyOfASharedBinaryLeavesNoGraphBehind(@TempDir Path copy) throws Exception {
    Path whole = path(cases.get("two graphs, emulator")).toPath();
    try (Stream<Path> files = Files.walk(whole)) {
      for (Path file : (Iterable<Path>) files.skip(1)::iterator) {
        Files.copy(file, copy.resolve(whole.relativize(file)));
      }
    }
    Files.delete(copy.resolve("sm8550/b.onnx"));
    assertRefused("missing or damaged", () -> Model.open(copy.toFile(), emulator));
    check("two graphs, emulator");
  }

  @ParameterizedTest
  @ValueSource(strings = {"windows, cpu", "drop-in, emulator"})
  void aRecipesFileIsRead(String name) throws Exception {
    try (Model model = open(cases.get(name))) {
      assertArrayEquals(new byte[] {-1, 0, 7}, model.data("voices/a.bin"));
      assertRefused("no voice", () -> new Voice(model));
    }
  }

  @Test
  void theJarTellsAMinifierWhatToKeep() {
    assertNotNull(Model.class.getResource("/META-INF/proguard/tilepass.pro"));
  }

  private static void assertRefused(String cause, Executable call) {
    String message = assertThrows(Exception.class, call).getMessage();
    assertTrue(message.contains(cause), message);
  }

  private static void check(String name) throws Exception {
    try (Model model = open(cases.get(name))) {
      check(cases.get(name), model);
    }
  }

  private static void check(Json one, Model model) throws Exception {
    Map<String, OnnxTensor> inputs = inputs(one);
    try (Tensors outputs = model.run(inputs)) {
      assertFalse(model.outputNames().isEmpty());
      for (String output : model.outputNames()) {
        Json expected = one.get("outputs").get(output);
        assertArrayEquals(shape(expected), outputs.get(output).getInfo().getShape());
        double snr = snr(floats(expected), outputs.get(output).getFloatBuffer());
        assertTrue(snr >= 100, output + " keeps " + snr + " dB");
      }
      if (path(one).isDirectory()) assertEquals(one.get("float_windows").number(), outputs.floatWindows());
    }
    inputs.values().forEach(OnnxTensor::close);
  }

  private static File path(Json one) {
    return folder.resolve(one.get("model").text()).toFile();
  }

  private static Model open(Json one) throws Exception {
    return Model.open(path(one), one.get("on").text().equals("cpu") ? null : emulator);
  }

  private static Map<String, OnnxTensor> inputs(Json one) throws Exception {
    Map<String, OnnxTensor> inputs = new HashMap<>();
    for (Map.Entry<String, Json> input : one.get("inputs").fields().entrySet()) {
      OrtEnvironment environment = OrtEnvironment.getEnvironment();
      Json array = input.getValue();
      inputs.put(
          input.getKey(),
          array.get("is_flag").isTrue()
              ? OnnxTensor.createTensor(environment, new boolean[] {floats(array).get(0) != 0})
              : OnnxTensor.createTensor(environment, floats(array), shape(array)));
    }
    return inputs;
  }

  private static long[] shape(Json array) {
    return array.get("shape").items().stream().mapToLong(Json::number).toArray();
  }

  private static FloatBuffer floats(Json array) throws IOException {
    byte[] bytes = Files.readAllBytes(folder.resolve(array.get("file").text()));
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
  }

  private static double snr(FloatBuffer expected, FloatBuffer actual) {
    double signal = 0, noise = 0;
    for (int at = 0; at < expected.capacity(); at++) {
      signal += Math.pow(expected.get(at), 2);
      noise += Math.pow(expected.get(at) - actual.get(at), 2);
    }
    return 10 * Math.log10(signal / noise);
  }

  private static long residentKilobytes() throws IOException {
    System.gc();
    String[] pages = Files.readAllLines(Paths.get("/proc/self/statm")).get(0).split(" ");
    return 4 * Long.parseLong(pages[1]);
  }

  private static long count(String folder) {
    return new File(folder).list().length;
  }
}
