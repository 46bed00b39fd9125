package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.File;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Runs the steps of a package in order. docs/packages.md describes them. */
final class PackageModel extends Model {
  private static final String WINDOW = "tilepass_window", SPARE = "tilepass_spare";
  private final Sessions sessions;
  private final List<Json> steps;
  private final Npu npu;
  private final String chip; // Whose binary runs, or null on the CPU.
  private Cancellation cancellation;
  private int floatWindows;

  /** Takes a window's outputs, and the bounds of what it keeps. Those are null for a whole step. */
  private interface WindowListener {
    void onWindow(Tensors part, long[] bounds) throws OrtException;
  }

  private PackageModel(File folder, Json manifest, Npu npu) throws IOException {
    super(manifest, "tilepass.package", 4);
    Set<String> built = manifest.get("chips").fields().keySet();
    this.sessions = new Sessions(folder, manifest.get("files"));
    this.steps = manifest.get("steps").items();
    this.npu = npu;
    this.chip = npu == null ? null : Chips.binaryFor(npu.chip, built);
    if (chip != null) {
      clocks = new Clocks(npu, manifest.get("chips").get(chip));
    } else if (npu != null) {
      String lack = folder + " has no binary for " + npu.chip + ", only for " + built;
      if (!new File(folder, "npu").isDirectory()) {
        throw new IllegalArgumentException(lack + ", and no npu/ for the CPU. Copy that too.");
      }
      LOG.warning(lack + ", so it runs on the CPU.");
    }
  }

  static Model read(File folder, Npu npu) throws IOException {
    byte[] text = Files.readAllBytes(new File(folder, "package.json").toPath());
    return new PackageModel(folder, Json.parse(new String(text, StandardCharsets.UTF_8)), npu);
  }

  /** All but the float models, which only a window that leaves the NPU's range needs. */
  @Override
  void openSessions() throws OrtException {
    List<Json> compiled = new ArrayList<>();
    for (Json step : steps) {
      if (isHost(step)) host(step);
      else sessions.onCpu(step.get("trim"));
      for (Json graph : step.get("graphs").items()) {
        sessions.onCpu(graph.get("pad"));
        if (isOnNpu()) compiled.add(graph.get("compiled").get(chip));
        if (isOnNpu() && graph.get("guard").exists()) sessions.onCpu(graph.get("guard"));
      }
    }
    if (isOnNpu()) sessions.openCompiled(compiled, npu, manifest.get("chips").get(chip));
  }

  @Override
  int execute(Tensors values, Cancellation cancellation, Listener listener) throws OrtException {
    this.cancellation = cancellation;
    floatWindows = 0;
    Listener unlessCancelled =
        part -> {
          cancellation.check();
          listener.onPart(part);
        };
    Json pinned = manifest.get("pinned"), defaults = manifest.get("defaults");
    if (defaults.exists()) values.fillIn(sessions.onCpu(defaults), cancellation);
    if (takes(pinned, values)) {
      runSteps(0, values, unlessCancelled);
    } else {
      inFloat(pinned.get("original"), values);
      unlessCancelled.onPart(values);
    }
    return floatWindows;
  }

  private static boolean takes(Json pinned, Tensors values) {
    for (Map.Entry<String, Json> one : pinned.get("shapes").fields().entrySet()) {
      long[] wanted = one.getValue().items().stream().mapToLong(Json::number).toArray();
      if (!Arrays.equals(wanted, values.get(one.getKey()).getInfo().getShape())) return false;
    }
    for (Map.Entry<String, Json> one : pinned.get("switches").fields().entrySet()) {
      boolean flag = values.get(one.getKey()).getByteBuffer().get(0) != 0;
      if (flag != one.getValue().isTrue()) return false;
    }
    for (Json limit : pinned.get("limits").items()) {
      long[] shape = values.get(limit.get("input").text()).getInfo().getShape();
      int axis = (int) limit.get("axis").number();
      if (axis >= shape.length || shape[axis] > limit.get("size").number()) return false;
      if (shape[axis] < limit.get("least").numberOr(0)) return false;
    }
    return true;
  }

  @Override
  byte[] data(String name) throws IOException {
    return Files.readAllBytes(sessions.checked("data/" + name).toPath());
  }

  @Override
  void closeSessions() throws OrtException {
    sessions.close();
  }

  private void runSteps(int first, Tensors values, Listener listener) throws OrtException {
    Json stream = manifest.get("stream");
    for (int index = first; index < steps.size(); index++) {
      Json step = steps.get(index);
      if (isHost(step)) {
        values.call(host(step), cancellation);
      } else if (stream.exists() && stream.get("step").text().equals(step.get("name").text())) {
        int next = index + 1;
        WindowListener goOn =
            (part, bounds) -> runSteps(next, part, made -> listener.onPart(trimLast(made, bounds)));
        runWindows(step, values, stream.get("trim").exists(), goOn);
        return;
      } else {
        runWhole(step, values);
      }
    }
    listener.onPart(values);
  }

  private void runWhole(Json step, Tensors values) throws OrtException {
    Map<String, Tensors.Parts> parts = new HashMap<>();
    step.get("outputs")
        .fields()
        .forEach((name, one) -> parts.put(name, new Tensors.Parts(axisOf(one))));
    runWindows(
        step, values, false, (part, bounds) -> parts.forEach((name, own) -> own.add(part.get(name))));
    for (String name : parts.keySet()) values.own(name, parts.get(name).joined());
  }

  private Tensors trimLast(Tensors made, long[] bounds) throws OrtException {
    Json stream = manifest.get("stream");
    if (bounds == null || !stream.get("trim").exists()) return made;
    int number = 0;
    for (String name : stream.get("axes").fields().keySet()) {
      made.put("window_out" + number++, made.get(name));
    }
    made.own(WINDOW, tensorOf(bounds));
    made.call(sessions.onCpu(stream.get("trim")), cancellation);
    return made;
  }

  private void runWindows(Json step, Tensors values, boolean withOverlap, WindowListener listener)
      throws OrtException {
    List<Json> graphs = step.get("graphs").items();
    Json overlap = step.get("overlap"), largest = graphs.get(graphs.size() - 1);
    long frames = countFrames(step, values);
    if (frames < step.get("shortest").number() || (!overlap.exists() && frames > size(largest))) {
      if (!step.get("host_model").exists()) {
        throw new IllegalArgumentException("An input of " + frames + " frames fits no graph.");
      }
      try (Tensors whole = values.borrowed()) {
        inFloat(step.get("host_model"), whole);
        listener.onWindow(whole, null);
      }
      return;
    }
    float[] spare = {};
    for (long first = 0, last; first < frames; first = last) {
      long start = Math.max(first - overlap.get("left").numberOr(0), 0);
      Json graph = graphs.stream().filter(g -> size(g) >= frames - start).findFirst().orElse(largest);
      long stop = Math.min(start + size(graph), frames);
      last = stop == frames ? frames : stop - overlap.get("right").numberOr(0);
      if (last <= first) throw Json.damaged("a window is all overlap");
      long[] kept = {start, stop, first, last, frames}, all = {start, stop, start, stop, stop};
      try (Tensors part = values.borrowed()) {
        part.own(WINDOW, tensorOf(withOverlap ? all : kept));
        spare = runWindow(step, graph, part, spare);
        listener.onWindow(part, kept);
      }
    }
  }

  /** Gives what the windows so far have above the noise, with this one if the NPU's result holds. */
  private float[] runWindow(Json step, Json graph, Tensors part, float[] spare) throws OrtException {
    OrtSession trim = sessions.onCpu(step.get("trim"));
    part.call(sessions.onCpu(graph.get("pad")), cancellation);
    part.call(
        isOnNpu()
            ? sessions.get(graph.get("compiled").get(chip))
            : sessions.onCpu(graph.get("float_model")),
        cancellation);
    part.call(trim, cancellation);
    if (!isOnNpu() || !graph.get("guard").exists()) return spare;
    part.call(sessions.onCpu(graph.get("guard")), cancellation);
    FloatBuffer more = part.get(SPARE).getFloatBuffer();
    float[] total = Arrays.copyOf(spare, more.capacity());
    for (int output = 0; output < total.length; output++) {
      total[output] += more.get(output);
      if (!(total[output] >= 0)) { // A NaN too.
        inFloat(graph.get("float_model"), part);
        part.call(trim, cancellation);
        return spare;
      }
    }
    return total;
  }

  /** Inputs of one step must agree in their lengths: its models would pad any that is short. */
  private static long countFrames(Json step, Tensors values) {
    Map<String, Json> inputs = step.get("inputs").fields();
    long frames = Long.MIN_VALUE;
    for (String name : inputs.keySet()) {
      Json length = inputs.get(name).get("length");
      if (!length.exists()) continue;
      long scaled = samples(values.get(name), length) * length.get("divisor").number();
      long scale = length.get("scale").number();
      frames = Math.max(frames, -Math.floorDiv(length.get("offset").number() - scaled, scale));
    }
    for (String name : inputs.keySet()) {
      for (Json length = inputs.get(name).get("length"); length.exists(); length = length.get("also")) {
        long scaled = length.get("scale").number() * frames + length.get("offset").number();
        if (samples(values.get(name), length) != Math.floorDiv(scaled, length.get("divisor").number())) {
          throw new IllegalArgumentException(name + " does not have the length of the other inputs.");
        }
      }
    }
    return frames == Long.MIN_VALUE ? 1 : frames;
  }

  private static long samples(OnnxTensor tensor, Json length) {
    long[] shape = tensor.getInfo().getShape();
    int axis = (int) length.get("axis").number();
    if (axis >= shape.length) throw new IllegalArgumentException("An input has too few axes.");
    return shape[axis];
  }

  private void inFloat(Json model, Tensors values) throws OrtException {
    floatWindows++;
    values.call(sessions.onCpu(model), cancellation);
  }

  private OrtSession host(Json step) throws OrtException {
    return sessions.onCpu(step.get("model"), step.get("optimize").isTrue());
  }

  private static boolean isHost(Json step) {
    return step.get("kind").text().equals("host");
  }

  private static long axisOf(Json tensor) {
    return tensor.get("length").get("axis").numberOr(-1);
  }

  private static long size(Json graph) {
    return graph.get("size").number();
  }

  private static OnnxTensor tensorOf(long[] numbers) throws OrtException {
    return OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), numbers);
  }
}
