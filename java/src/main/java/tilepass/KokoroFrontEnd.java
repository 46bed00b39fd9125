package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.Map;

final class KokoroFrontEnd implements FrontEnd {
  private static final int STYLE_WIDTH = 256;
  private final Json data;
  private final FloatBuffer styles; // One for each number of phonemes.
  private final float speed;

  KokoroFrontEnd(Model model, Json data, String speaker, double speed) throws IOException {
    Map<String, Json> voices = data.get("voices").fields();
    Json file = speaker == null ? voices.values().iterator().next() : voices.get(speaker);
    if (file == null) {
      throw new IllegalArgumentException(
          "There is no voice " + speaker + ", only " + voices.keySet() + ". Build with --voice.");
    }
    byte[] bytes = model.data(file.text());
    this.data = data;
    this.styles = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    this.speed = (float) speed;
  }

  @Override
  public int sampleRate() {
    return (int) data.get("sample_rate").number();
  }

  @Override
  public int mostPhonemes() {
    return 510;
  }

  @Override
  public boolean knows(String symbol) {
    return data.get("vocabulary").get(symbol).exists();
  }

  @Override
  public void fill(Map<String, OnnxTensor> inputs, String phonemes) throws OrtException {
    List<String> symbols = FrontEnd.symbolsOf(phonemes);
    long[] ids = new long[symbols.size() + 2]; // With a zero at either end.
    for (int at = 0; at < symbols.size(); at++) {
      ids[at + 1] = data.get("vocabulary").get(symbols.get(at)).number();
    }
    float[] style = new float[STYLE_WIDTH];
    for (int at = 0; at < STYLE_WIDTH; at++) {
      style[at] = styles.get((symbols.size() - 1) * STYLE_WIDTH + at);
    }
    inputs.put("input_ids", FrontEnd.tensorOf(new long[][] {ids}));
    inputs.put("style", FrontEnd.tensorOf(new float[][] {style}));
    inputs.put("speed", FrontEnd.tensorOf(new float[] {speed}));
  }
}
