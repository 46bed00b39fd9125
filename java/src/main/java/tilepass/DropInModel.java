package tilepass;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Collections;

/** One file, and one session. */
final class DropInModel extends Model {
  private static final String FORMAT = "tilepass.drop-in";
  // Protobuf's tags: a field's number, and in the last three bits whether it has a length.
  private static final int METADATA = 14 << 3 | 2, KEY = 1 << 3 | 2, VALUE = 2 << 3 | 2;
  private final File file;
  private final Npu npu;
  private OrtSession session;

  private DropInModel(File file, Json manifest, Npu npu) throws IOException {
    super(manifest, FORMAT, 1);
    String chip = manifest.get("chip").text();
    if (npu == null || Chips.binaryFor(npu.chip, Collections.singleton(chip)) == null) {
      throw new IllegalArgumentException(
          file + " runs only on the NPU of the " + chip + ". Elsewhere, open the original model.");
    }
    this.file = file;
    this.npu = npu;
    this.clocks = new Clocks(npu, manifest.get("target"));
  }

  static Model read(File file, Npu npu) throws IOException {
    return new DropInModel(file, Json.parse(metadata(file, FORMAT)), npu);
  }

  @Override
  void openSessions() throws OrtException {
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      npu.addTo(options, manifest.get("target"), "default");
      session = OrtEnvironment.getEnvironment().createSession(file.getPath(), options);
    }
  }

  @Override
  int execute(Tensors values, Cancellation cancellation, Listener listener) throws OrtException {
    values.call(session, cancellation);
    cancellation.check();
    listener.onPart(values);
    return 0;
  }

  @Override
  byte[] data(String name) throws IOException {
    return Base64.getDecoder().decode(metadata(file, "tilepass.data/" + name));
  }

  @Override
  void closeSessions() throws OrtException {
    if (session != null) session.close();
    session = null;
  }

  /** A session would tell, but its options are needed to open one. */
  private static String metadata(File path, String key) throws IOException {
    try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
      while (file.getFilePointer() < file.length()) {
        long tag = varint(file), length = varint(file);
        if ((tag & 7) == 0) continue;
        long end = file.getFilePointer() + length;
        if ((tag & 7) != 2 || length < 0 || end > file.length()) break;
        if (tag == METADATA && key.equals(text(file, KEY, end))) return text(file, VALUE, end);
        file.seek(end);
      }
    }
    throw new IOException(path + " is no package or whole drop-in. Give what tilepass build wrote.");
  }

  private static String text(RandomAccessFile file, int tag, long end) throws IOException {
    long length = varint(file) == tag ? varint(file) : 0;
    byte[] bytes = new byte[(int) Math.max(Math.min(length, end - file.getFilePointer()), 0)];
    file.readFully(bytes);
    return new String(bytes, StandardCharsets.UTF_8);
  }

  private static long varint(RandomAccessFile file) throws IOException {
    long value = 0;
    for (int shift = 0; shift < Long.SIZE; shift += 7) {
      int next = file.read();
      value |= (long) (next & 0x7f) << shift;
      if (next < 0x80) break;
    }
    return value;
  }
}
