package tilepass;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** From phonemes to one family's inputs. tests/speech/vectors.json holds it to Python's. */
interface FrontEnd {
  int sampleRate();

  /** What the model takes in one run. */
  int mostPhonemes();

  boolean knows(String symbol);

  void fill(Map<String, OnnxTensor> inputs, String phonemes) throws OrtException;

  default String spelled(String phonemes) {
    return phonemes;
  }

  default String espeakVoice() {
    return null;
  }

  static List<String> symbolsOf(String phonemes) {
    return phonemes
        .codePoints()
        .mapToObj(point -> new String(Character.toChars(point)))
        .collect(Collectors.toList());
  }

  static OnnxTensor tensorOf(Object array) throws OrtException {
    return OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), array);
  }
}
