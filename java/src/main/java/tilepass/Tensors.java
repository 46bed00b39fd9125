package tilepass;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Tensors by name. Closing frees those that were made here, and not those that it was given. */
public final class Tensors implements AutoCloseable {
  private final Map<String, OnnxTensor> values = new HashMap<>();
  private final List<OnnxValue> owned = new ArrayList<>();
  private int floatWindows;

  Tensors(Map<String, OnnxTensor> given) {
    values.putAll(given);
  }

  public OnnxTensor get(String name) {
    OnnxTensor found = values.get(name);
    if (found == null) throw new IllegalArgumentException("There is no tensor named " + name + ".");
    return found;
  }

  /** How many windows or steps of a package the NPU could not hold, so that the CPU ran them. */
  public int floatWindows() {
    return floatWindows;
  }

  @Override
  public void close() {
    owned.forEach(OnnxValue::close);
    owned.clear();
    values.clear();
  }

  /** The same tensors, to which more can be added and freed again. */
  Tensors borrowed() {
    return new Tensors(values);
  }

  void countFloatWindows(int count) {
    floatWindows += count;
  }

  void put(String name, OnnxTensor tensor) {
    values.put(name, tensor);
  }

  void own(String name, OnnxTensor tensor) {
    owned.add(tensor);
    put(name, tensor);
  }

  /** Runs a model, which takes the values that it needs by name, and adds those that it makes. */
  void call(OrtSession session, Cancellation cancellation) throws OrtException {
    Map<String, OnnxTensor> inputs = new HashMap<>();
    for (String name : session.getInputNames()) inputs.put(name, get(name));
    for (Map.Entry<String, OnnxValue> made : cancellation.run(session, inputs)) {
      own(made.getKey(), (OnnxTensor) made.getValue());
    }
  }

  /** As {@link #call}, but the values that are here already stay. */
  void fillIn(OrtSession session, Cancellation cancellation) throws OrtException {
    Map<String, OnnxTensor> given = new HashMap<>(values);
    call(session, cancellation);
    values.putAll(given);
  }

  /** Copies of the parts of one tensor, which outlive the windows that made them. */
  static final class Parts {
    private final List<ByteBuffer> parts = new ArrayList<>();
    private final int axis;
    private OnnxJavaType type;
    private long[] shape;

    /** With an {@code axis} of -1 the tensor has no time, and the last part is the whole. */
    Parts(long axis) {
      this.axis = (int) axis;
    }

    void add(OnnxTensor part) {
      long[] own = part.getInfo().getShape();
      if (axis < 0) parts.clear();
      else if (shape != null) own[axis] += shape[axis];
      shape = own;
      type = part.getInfo().type;
      parts.add(part.getByteBuffer());
    }

    OnnxTensor joined() throws OrtException {
      int rows = 1;
      for (int outer = 0; outer < axis; outer++) rows *= (int) shape[outer];
      int bytes = parts.stream().mapToInt(ByteBuffer::capacity).sum();
      ByteBuffer whole = ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
      for (int row = 0; row < rows; row++) {
        for (ByteBuffer part : parts) {
          int width = part.capacity() / rows;
          whole.put(part.array(), row * width, width);
        }
      }
      whole.rewind();
      return OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), whole, shape, type);
    }
  }
}
