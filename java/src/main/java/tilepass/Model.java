package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import java.io.File;
import java.io.IOException;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.logging.Logger;

/**
 * A package or a drop-in, with the inputs and outputs of the model that it was built from. Runs
 * from several threads take turns.
 */
public abstract class Model implements AutoCloseable {
  /** Takes each part of the outputs. Its tensors are freed when the call returns. */
  public interface Listener {
    void onPart(Tensors part) throws OrtException;
  }

  static final Logger LOG = Logger.getLogger("tilepass");
  final Json manifest;
  Clocks clocks; // Null on the CPU.
  private boolean isLoaded;
  private volatile Cancellation current;
  private volatile boolean isClosed;

  Model(Json manifest, String format, int newest) {
    if (!format.equals(manifest.get("format").text())) throw Json.damaged("it is no " + format);
    if (manifest.get("version").number() > newest) {
      throw new IllegalArgumentException(
          "This library reads " + format + " up to version " + newest + ". Upgrade it.");
    }
    this.manifest = manifest;
  }

  /**
   * A package's folder or a drop-in's file. A package runs on the CPU if {@code npu} is null, and
   * with a warning in the log if it has no binary for that chip.
   */
  public static Model open(File path, Npu npu) throws IOException, OrtException {
    Model model = path.isDirectory() ? PackageModel.read(path, npu) : DropInModel.read(path, npu);
    model.load();
    return model;
  }

  /** False where everything runs on the CPU. */
  public boolean isOnNpu() {
    return clocks != null;
  }

  public Set<String> inputNames() {
    return Collections.unmodifiableSet(manifest.get("inputs").fields().keySet());
  }

  public Set<String> outputNames() {
    return Collections.unmodifiableSet(manifest.get("outputs").fields().keySet());
  }

  public Tensors run(Map<String, OnnxTensor> inputs) throws OrtException {
    return run(inputs, new Cancellation());
  }

  /** The outputs, whole. The caller closes them. */
  public Tensors run(Map<String, OnnxTensor> inputs, Cancellation cancellation)
      throws OrtException {
    Json axes = manifest.get("stream").get("axes");
    Map<String, Tensors.Parts> parts = new LinkedHashMap<>();
    for (String name : outputNames()) parts.put(name, new Tensors.Parts(axes.get(name).numberOr(-1)));
    int floatWindows =
        stream(inputs, cancellation, part -> parts.forEach((name, own) -> own.add(part.get(name))));
    Tensors outputs = new Tensors(Collections.emptyMap());
    outputs.countFloatWindows(floatWindows);
    for (String name : outputNames()) outputs.own(name, parts.get(name).joined());
    return outputs;
  }

  /**
   * Gives {@code listener} each window's outputs as soon as it has run, or all at once if the model
   * does not stream. Returns what {@link Tensors#floatWindows} would.
   */
  public synchronized int stream(
      Map<String, OnnxTensor> inputs, Cancellation cancellation, Listener listener)
      throws OrtException {
    if (current != null) throw new IllegalStateException("A listener cannot start another run.");
    for (String name : inputs.keySet()) {
      if (!inputNames().contains(name)) {
        throw new IllegalArgumentException("There is no input " + name + ", only " + inputNames());
      }
    }
    current = cancellation;
    try {
      if (isClosed) throw new IllegalStateException("The model is closed. Open it again.");
      AtomicBoolean hasGiven = new AtomicBoolean();
      Listener noting =
          part -> {
            hasGiven.set(true);
            listener.onPart(part);
          };
      try {
        return attempt(inputs, cancellation, noting);
      } catch (OrtException error) {
        if (!isRestart(error) || hasGiven.get()) throw error; // No part may come twice.
        return attempt(inputs, cancellation, noting);
      }
    } finally {
      current = null;
      if (isClosed) unload();
    }
  }

  private int attempt(Map<String, OnnxTensor> inputs, Cancellation cancellation, Listener listener)
      throws OrtException {
    try (Tensors values = new Tensors(inputs)) {
      if (!isLoaded) load();
      if (isOnNpu()) clocks.raise();
      return execute(values, cancellation, listener);
    } catch (OrtException error) {
      if (isRestart(error)) unload();
      throw error;
    } finally {
      if (isOnNpu()) clocks.releaseSoon();
    }
  }

  /** After the NPU restarts, every session is dead. The error's code differs between versions. */
  private static boolean isRestart(OrtException error) {
    return String.valueOf(error.getMessage()).matches("(?s).*(NPU crashed|SSR recovery).*");
  }

  private void load() throws OrtException {
    try {
      openSessions();
      isLoaded = true;
    } finally {
      if (!isLoaded) closeSessions();
    }
  }

  private void unload() throws OrtException {
    isLoaded = false;
    if (isOnNpu()) clocks.release();
    closeSessions();
  }

  /** Cancels a run in progress, waits for it, and frees everything. */
  @Override
  public void close() throws OrtException {
    isClosed = true;
    Cancellation running = current;
    if (running != null) running.cancel();
    synchronized (this) {
      if (current == null) unload(); // Otherwise a listener has called, and its run does it.
    }
  }

  abstract int execute(Tensors values, Cancellation cancellation, Listener listener)
      throws OrtException;

  /** One of a recipe's files. */
  abstract byte[] data(String name) throws IOException;

  abstract void openSessions() throws OrtException;

  /** May be called again. */
  abstract void closeSessions() throws OrtException;
}
