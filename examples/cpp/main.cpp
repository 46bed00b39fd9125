// Runs a package on inputs from .npy files, and writes its waveform as it comes.
#include <cstdint>
#include <iostream>
#include <regex>

#include "package.h"

using namespace tilepass;

namespace {

const char* const kUsage =
    "usage: run_package PACKAGE OUT.wav RATE NAME=FILE.npy...\n"
    "                   [--qnn CHIP PROVIDER_LIBRARY HTP_LIBRARY]\n";

Tensor read_npy(const std::string& path) {
  static const std::map<std::string, ONNXTensorElementDataType> types = {
      {"<f4", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
      {"<i8", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
      {"<i4", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
      {"|b1", ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL}};
  std::ifstream file(path, std::ios::binary);
  std::string header;
  std::getline(file.ignore(10), header);  // Past the magic number, the version and the length.
  std::smatch found;
  const std::regex fields(R"('descr': '(...)', 'fortran_order': False, 'shape': \((.*)\))");
  if (!std::regex_search(header, found, fields) || !types.count(found[1]))
    throw std::runtime_error(path + " is no .npy of float32, int64, int32 or bool in C order");
  std::vector<int64_t> shape;
  const std::regex number(R"(\d+)");
  for (std::sregex_iterator dim(found[2].first, found[2].second, number), end; dim != end; ++dim)
    shape.push_back(std::stoll(dim->str()));
  Tensor tensor = allocate(shape, types.at(found[1]));
  if (!file.read(tensor->GetTensorMutableData<char>(), tensor->GetTensorSizeInBytes()))
    throw std::runtime_error(path + " is cut short");
  return tensor;
}

// One channel of 32-bit floats.
void write_wav_header(std::ostream& wav, uint32_t rate, uint32_t bytes) {
  const uint32_t size = 36 + bytes, format[] = {16, 3 | 1 << 16, rate, 4 * rate, 4 | 32 << 16};
  auto put = [&](const auto& value) { wav.write((const char*)&value, sizeof value); };
  wav << "RIFF", put(size), wav << "WAVEfmt ", put(format), wav << "data", put(bytes);
}

// The package's output that is one channel of floats, and the longest such.
Tensor waveform_in(const Values& values, const Json& outputs) {
  Tensor longest;
  for (const auto& [name, output] : outputs.items()) {
    const auto shape = shape_of(values.at(name));
    const auto axes = std::count_if(shape.begin(), shape.end(), [](auto dim) { return dim > 1; });
    if (output.at("dtype") != "float32" || axes > 1) continue;
    if (!longest || values.at(name)->GetTensorSizeInBytes() > longest->GetTensorSizeInBytes())
      longest = values.at(name);
  }
  if (!longest) throw std::runtime_error("no output of this package is one channel of floats");
  return longest;
}

void run(const std::vector<std::string>& words) {
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  env.DisableTelemetryEvents();
  Values inputs;
  std::string chip, backend;
  for (size_t at = 3; at < words.size(); ++at) {
    if (words[at] == "--qnn" && at + 3 < words.size()) {
      chip = words[++at];
      env.RegisterExecutionProviderLibrary("QNNExecutionProvider", fs::path(words[++at]).native());
      backend = words[++at];
    } else if (const size_t equals = words[at].find('='); equals != std::string::npos) {
      inputs[words[at].substr(0, equals)] = read_npy(words[at].substr(equals + 1));
    } else {
      throw std::runtime_error("cannot read the argument " + words[at]);
    }
  }
  Package package(env, words[0], chip, backend);
  if (!chip.empty() && !package.on_npu())
    std::cerr << "warning: the package has no binary for " << chip << ", so it runs on the CPU\n";
  const uint32_t rate = std::stoul(words[2]);
  uint32_t bytes = 0;
  std::ofstream wav;
  const int float_windows = package.run(inputs, [&](const Values& part) {
    const Tensor samples = waveform_in(part, package.manifest.at("outputs"));
    if (!wav.is_open()) wav.open(words[1], std::ios::binary), write_wav_header(wav, rate, 0);
    wav.write(samples->GetTensorData<char>(), samples->GetTensorSizeInBytes());  // Or play them.
    bytes += samples->GetTensorSizeInBytes();
  });
  write_wav_header(wav.seekp(0), rate, bytes);
  if (!wav.flush()) throw std::runtime_error("cannot write " + words[1]);
  std::cout << "float windows: " << float_windows << "\n";
}

}  // namespace

int main(int count, char** words) {
  if (count < 5) return std::cerr << kUsage, 2;
  try {
    run({words + 1, words + count});
  } catch (const std::exception& error) {
    return std::cerr << "error: " << error.what() << "\n", 1;
  }
}
