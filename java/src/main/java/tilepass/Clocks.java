package tilepass;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtSession;
import java.util.Base64;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;

/**
 * Keeps the NPU's clocks at their highest during a run, and for a moment after it.
 *
 * <p>Run options do not reach the later sessions of a shared binary, and Java has no dynamic
 * options. So a session with nothing to compute asks for the clocks, and closing it releases them.
 */
final class Clocks {
  static final long LINGER_MS = 500; // So that the sentences of a text need only one session.
  // An Identity of a tensor of any length, which the provider does not take.
  private static final byte[] IDLE_MODEL =
      Base64.getDecoder()
          .decode("CAg6OwoSCgF4EgF5IghJZGVudGl0eToAEgFnWhAKAXgSCwoJCAESBQoDEgFuYhAKAXkSCwoJCAESBQoDEgFuQgQKABAR");
  private static final ScheduledThreadPoolExecutor TIMER =
      new ScheduledThreadPoolExecutor(
          0,
          task -> {
            Thread thread = new Thread(task, "tilepass clocks");
            thread.setDaemon(true);
            return thread;
          });
  private final Npu npu;
  private final Json target;
  private OrtSession vote;
  private ScheduledFuture<?> pending;
  private boolean isRunning;

  static {
    TIMER.setKeepAliveTime(2 * LINGER_MS, TimeUnit.MILLISECONDS);
  }

  Clocks(Npu npu, Json target) {
    this.npu = npu;
    this.target = target;
  }

  synchronized void raise() throws OrtException {
    if (pending != null) pending.cancel(false);
    isRunning = true;
    if (vote != null) return;
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      options.setSessionLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR);
      npu.addTo(options, target, "burst");
      vote = OrtEnvironment.getEnvironment().createSession(IDLE_MODEL, options);
    }
  }

  synchronized void releaseSoon() {
    isRunning = false;
    if (vote != null) pending = TIMER.schedule(this::releaseIfIdle, LINGER_MS, TimeUnit.MILLISECONDS);
  }

  synchronized void release() {
    try {
      if (vote != null) vote.close();
    } catch (OrtException error) {
      Model.LOG.log(Level.WARNING, "The NPU's clocks were not released.", error);
    }
    vote = null;
  }

  synchronized boolean areRaised() {
    return vote != null;
  }

  private synchronized void releaseIfIdle() {
    if (!isRunning) release();
  }
}
