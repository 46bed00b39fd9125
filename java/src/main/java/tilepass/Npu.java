package tilepass;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtEpDevice;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtHardwareDevice.OrtHardwareDeviceType;
import ai.onnxruntime.OrtSession.SessionOptions;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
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
    this.chip = chip;
    this.providerLibrary = providerLibrary;
    this.backendLibrary = backendLibrary;
  }

  /** {@code target} is a manifest's entry for the chip. The mode holds while a session is open. */
  void addTo(SessionOptions options, Json target, String performanceMode) throws OrtException {
    Map<String, String> settings = new HashMap<>();
    target.get("options").fields().forEach((key, value) -> settings.put(key, value.text()));
    settings.put("backend_path", backendLibrary);
    settings.put("htp_performance_mode", performanceMode);
    options.addExecutionProvider(devices(), settings);
  }

  private List<OrtEpDevice> devices() throws OrtException {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    synchronized (Npu.class) {
      try {
        environment.registerExecutionProviderLibrary(PROVIDER, providerLibrary);
      } catch (OrtException error) { // Nothing else tells, where the provider has found no device.
        if (!error.getMessage().contains("already registered")) throw error;
      }
    }
    List<OrtEpDevice> all = new ArrayList<>(environment.getEpDevices());
    all.removeIf(one -> !one.getEpName().equals(PROVIDER));
    if (all.isEmpty()) {
      throw new OrtException("The QNN provider finds no Hexagon NPU. Run this model on the CPU.");
    }
    List<OrtEpDevice> npus = new ArrayList<>(all);
    npus.removeIf(one -> one.getDevice().getType() != OrtHardwareDeviceType.NPU);
    return npus.isEmpty() ? all : npus; // The emulator counts as a CPU.
  }
}
