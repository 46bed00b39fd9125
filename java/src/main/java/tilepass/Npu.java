package tilepass;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtEpDevice;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtHardwareDevice.OrtHardwareDeviceType;
import ai.onnxruntime.OrtSession.SessionOptions;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** A Hexagon NPU, through onnxruntime's QNN provider. On x86-64 Linux it is the emulator. */
public final class Npu {
  private static final String PROVIDER = "QNNExecutionProvider";
  final String chip;
  private final String providerLibrary;
  private final String backendLibrary;

  /** With the libraries that an Android app carries. {@code chip} is {@code Build.SOC_MODEL}. */
  public Npu(String chip) {
    this(chip, "libonnxruntime_providers_qnn.so", "libQnnHtp.so");
  }

  public Npu(String chip, String providerLibrary, String backendLibrary) {
    this.chip = chip.toLowerCase(Locale.ROOT);
    this.providerLibrary = providerLibrary;
    this.backendLibrary = backendLibrary;
  }

  /** {@code target} is a manifest's entry for the chip. */
  void addTo(SessionOptions options, Json target) throws OrtException {
    Map<String, String> settings = new HashMap<>();
    target.get("options").fields().forEach((key, value) -> settings.put(key, value.text()));
    settings.put("backend_path", backendLibrary);
    settings.put("htp_performance_mode", "burst");
    options.addExecutionProvider(devices(), settings);
  }

  private List<OrtEpDevice> devices() throws OrtException {
    synchronized (Npu.class) {
      if (registered().isEmpty()) {
        OrtEnvironment.getEnvironment().registerExecutionProviderLibrary(PROVIDER, providerLibrary);
      }
    }
    List<OrtEpDevice> all = registered();
    if (all.isEmpty()) {
      throw new OrtException("The QNN provider finds no Hexagon NPU. Run this model on the CPU.");
    }
    List<OrtEpDevice> npus = new ArrayList<>(all);
    npus.removeIf(one -> one.getDevice().getType() != OrtHardwareDeviceType.NPU);
    return npus.isEmpty() ? all : npus; // The emulator counts as a CPU.
  }

  private static List<OrtEpDevice> registered() throws OrtException {
    List<OrtEpDevice> found = new ArrayList<>(OrtEnvironment.getEnvironment().getEpDevices());
    found.removeIf(one -> !one.getEpName().equals(PROVIDER));
    return found;
  }
}
