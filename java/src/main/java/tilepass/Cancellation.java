package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CancellationException;

/**
 * Stops the runs that were given it, from any thread. They throw {@link CancellationException}. A
 * graph that is on the NPU runs to its end first.
 */
public final class Cancellation {
  private final Set<OrtSession.RunOptions> running = new HashSet<>();
  private boolean isCancelled;

  public synchronized void cancel() {
    isCancelled = true;
    for (OrtSession.RunOptions options : running) {
      try {
        options.setTerminate(true);
      } catch (OrtException error) {
        // That run then stops once its session returns.
      }
    }
  }

  synchronized void check() {
    if (isCancelled) throw new CancellationException("The run was cancelled.");
  }

  OrtSession.Result run(OrtSession session, Map<String, OnnxTensor> inputs) throws OrtException {
    try (OrtSession.RunOptions options = new OrtSession.RunOptions()) {
      synchronized (this) {
        check();
        running.add(options);
      }
      try {
        return session.run(inputs, options);
      } catch (OrtException error) {
        check();
        throw error;
      } finally {
        synchronized (this) {
          running.remove(options);
        }
      }
    }
  }
}
