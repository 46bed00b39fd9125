package tilepass;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.SessionOptions;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The open models of a package. */
final class Sessions {
  private final File folder;
  private final Json files;
  private final Map<String, OrtSession> opened = new LinkedHashMap<>();

  /** Every file is looked at now, since a model finds its weights and its binary by itself. */
  Sessions(File folder, Json files) throws IOException {
    this.folder = folder;
    this.files = files;
    Path root = folder.toPath().toRealPath();
    for (String path : files.fields().keySet()) {
      if (new File(path).isAbsolute() || Arrays.asList(path.split("[/\\\\]")).contains("..")) {
        throw Json.damaged(path + " lies outside the package");
      }
      File file = new File(folder, path);
      if (file.exists() && !file.toPath().toRealPath().startsWith(root)) {
        throw new IllegalArgumentException(
            file + " is a link that leads outside the package. Copy it with its links followed.");
      }
    }
  }

  OrtSession onCpu(Json name) throws OrtException {
    return onCpu(name, true);
  }

  OrtSession onCpu(Json name, boolean optimize) throws OrtException {
    if (!opened.containsKey(name.text())) {
      try (SessionOptions options = new SessionOptions()) {
        // Sessions take turns, and one that spins after its run holds up the next.
        options.addConfigEntry("session.force_spinning_stop", "1");
        if (!optimize) options.setOptimizationLevel(SessionOptions.OptLevel.NO_OPT);
        open(name, options);
      }
    }
    return get(name);
  }

  /**
   * The provider parks a binary's unopened graphs in one list for the whole process, where they
   * would outlive this package or meet another's. So they are all opened together.
   */
  void openCompiled(List<Json> names, Npu npu, Json target) throws OrtException {
    boolean shared = names.size() > 1 && !target.get("binary_each").isTrue();
    // A failure between two of them would leave the rest parked.
    String own = target.get("binary").text().replaceFirst("[^/]*$", "");
    files.fields().keySet().stream().filter(path -> path.startsWith(own)).forEach(this::checked);
    synchronized (Sessions.class) {
      for (Json name : names) {
        try (SessionOptions options = new SessionOptions()) {
          options.addConfigEntry("session.disable_cpu_ep_fallback", "1");
          options.addConfigEntry("ep.share_ep_contexts", shared ? "1" : "0");
          npu.addTo(options, target, "default");
          open(name, options);
        }
      }
    }
  }

  OrtSession get(Json name) {
    return opened.get(name.text());
  }

  /** The last first: a binary's graphs lean on the one that loaded it. */
  void close() throws OrtException {
    List<String> names = new ArrayList<>(opened.keySet());
    for (int last = names.size() - 1; last >= 0; last--) opened.remove(names.get(last)).close();
  }

  private void open(Json name, SessionOptions options) throws OrtException {
    String path = checked(name.text()).getPath();
    opened.put(name.text(), OrtEnvironment.getEnvironment().createSession(path, options));
  }

  /** A size finds a copy that was cut short, and costs no time at start-up as a checksum would. */
  File checked(String path) {
    if (!files.get(path).exists()) throw Json.damaged(path + " is not among its files");
    File file = new File(folder, path);
    if (!file.isFile() || file.length() != files.get(path).get("bytes").number()) {
      throw new IllegalArgumentException(file + " is missing or damaged. Copy the package again.");
    }
    return file;
  }
}
