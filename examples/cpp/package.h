// Runs a tilepass package. This is the part to copy into an app; docs/packages.md explains it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilepass {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Tensor = std::shared_ptr<Ort::Value>;
using Values = std::map<std::string, Tensor>;
using Sink = std::function<void(const Values&)>;

inline Tensor allocate(const std::vector<int64_t>& shape, ONNXTensorElementDataType type) {
  Ort::AllocatorWithDefaultOptions memory;
  return std::make_shared<Ort::Value>(
      Ort::Value::CreateTensor(memory, shape.data(), shape.size(), type));
}

inline std::vector<int64_t> shape_of(const Tensor& tensor) {
  return tensor->GetTensorTypeAndShapeInfo().GetShape();
}

class Package {
 public:
  // With no chip, everything runs on the CPU. With one, `env` must have the QNN provider
  // registered, and `backend` is Qualcomm's HTP library.
  Package(Ort::Env& env, const fs::path& folder, std::string chip = "", std::string backend = "")
      : env_(env), folder_(folder), chip_(std::move(chip)), backend_(std::move(backend)) {
    std::ifstream file(folder / "package.json");
    if (!file) throw std::runtime_error(folder.string() + " holds no package.json");
    manifest = Json::parse(file);
    if (manifest.at("format") != "tilepass.package" || manifest.at("version") != 1)
      throw std::runtime_error("this runner reads version 1 of tilepass.package");
    if (!chip_.empty() && !manifest.at("chips").contains(chip_))
      throw std::runtime_error("the package has no binary for " + chip_);
    for (const Json& step : manifest.at("steps"))
      if (step.at("kind") == "npu") graphs_ += step.at("graphs").size();
  }

  // Calls `sink` for each window if the package streams, and otherwise once.
  void run(Values values, const Sink& sink, size_t first_step = 0) {
    const Json &steps = manifest.at("steps"), &stream = manifest.at("stream");
    for (size_t index = first_step; index < steps.size(); ++index) {
      const Json& step = steps[index];
      if (step.at("kind") == "host") {
        values = with(values, call(on_cpu(step.at("model"), step.at("optimize")), values));
      } else if (!stream.is_null() && stream.at("step") == step.at("name")) {
        auto go_on = [&](const Values& part) { run(with(values, part), sink, index + 1); };
        return run_windows(step, values, go_on);
      } else {
        std::vector<Values> parts;
        run_windows(step, values, [&](const Values& part) { parts.push_back(part); });
        for (const auto& [name, output] : step.at("outputs").items())
          values[name] = join(parts, name, output.at("length"));
      }
    }
    sink(values);
  }

  Json manifest;

 private:
  void run_windows(const Json& step, Values values, const Sink& sink) {
    const Json &graphs = step.at("graphs"), &overlap = step.at("overlap");
    const int64_t frames = count_frames(step, values);
    if (frames < step.at("shortest")) throw std::runtime_error("the input is too short");
    if (overlap.is_null() && frames > graphs.back().at("size"))
      throw std::runtime_error("the input is too long: split it");
    const int64_t left = overlap.is_null() ? 0 : overlap.at("left").get<int64_t>();
    const int64_t right = overlap.is_null() ? 0 : overlap.at("right").get<int64_t>();
    for (int64_t first = 0, last; first < frames; first = last) {
      const int64_t start = std::max<int64_t>(first - left, 0);
      auto fits = [&](const Json& graph) { return graph.at("size") >= frames - start; };
      const Json& graph = *std::find_if(graphs.begin(), graphs.end() - 1, fits);
      const int64_t stop = std::min(start + graph.at("size").get<int64_t>(), frames);
      last = stop == frames ? frames : stop - right;
      if (last <= first) throw std::runtime_error("package.json is damaged");

      Values window = {{"tilepass_window", allocate({5}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64)}};
      const int64_t bounds[] = {start, stop, first, last, frames};
      std::copy_n(bounds, 5, window.begin()->second->GetTensorMutableData<int64_t>());
      const Values padded = call(on_cpu(graph.at("pad")), with(values, window));
      const Values computed = call(on_npu(graph), padded);
      sink(call(on_cpu(step.at("trim")), with(computed, window)));
    }
  }

  static int64_t count_frames(const Json& step, const Values& values) {
    int64_t frames = INT64_MIN;
    for (const auto& [name, input] : step.at("inputs").items()) {
      const Json& length = input.at("length");
      if (length.is_null()) continue;
      const int64_t scale = length.at("scale"), offset = length.at("offset");
      const int64_t samples = shape_of(find(values, name)).at(length.at("axis"));
      const int64_t scaled = samples * length.at("divisor").get<int64_t>() - offset;
      frames = std::max(frames, (scaled + scale - 1) / scale);
    }
    return frames == INT64_MIN ? 1 : frames;
  }

  static Tensor join(const std::vector<Values>& parts, const std::string& name, const Json& length) {
    const Tensor& head = parts.front().at(name);
    if (parts.size() == 1 || length.is_null()) return head;
    const size_t axis = length.at("axis");
    std::vector<int64_t> shape = shape_of(head);
    size_t rows = 1;
    for (size_t outer = 0; outer < axis; ++outer) rows *= shape[outer];
    shape[axis] = 0;
    for (const Values& part : parts) shape[axis] += shape_of(part.at(name))[axis];
    Tensor whole = allocate(shape, head->GetTensorTypeAndShapeInfo().GetElementType());
    char* end = whole->GetTensorMutableData<char>();
    for (size_t row = 0; row < rows; ++row)
      for (const Values& part : parts) {
        const size_t bytes = part.at(name)->GetTensorSizeInBytes() / rows;
        end = std::copy_n(part.at(name)->GetTensorData<char>() + row * bytes, bytes, end);
      }
    return whole;
  }

  // A model takes the values that it needs by name.
  static Values call(Ort::Session& session, const Values& values) {
    Ort::IoBinding binding(session);
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    for (const auto& name : session.GetInputNames())
      binding.BindInput(name.c_str(), *find(values, name));
    for (const auto& name : session.GetOutputNames()) binding.BindOutput(name.c_str(), cpu);
    session.Run(Ort::RunOptions(), binding);
    Values made;
    auto outputs = binding.GetOutputValues();
    auto output = outputs.begin();
    for (const auto& name : binding.GetOutputNames())
      made[name] = std::make_shared<Ort::Value>(std::move(*output++));
    return made;
  }

  static const Tensor& find(const Values& values, const std::string& name) {
    if (!values.count(name)) throw std::runtime_error("there is no input named " + name);
    return values.at(name);
  }

  static Values with(const Values& values, Values more) {
    more.insert(values.begin(), values.end());
    return more;
  }

  Ort::Session& on_cpu(const std::string& model, bool optimize = true) {
    return open(model, [&](Ort::SessionOptions& options) {
      options.AddConfigEntry("session.force_spinning_stop", "1");
      if (!optimize) options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    });
  }

  Ort::Session& on_npu(const Json& graph) {
    if (chip_.empty()) return on_cpu(graph.at("float_model"));
    return open(graph.at("compiled").at(chip_), [&](Ort::SessionOptions& options) {
      std::unordered_map<std::string, std::string> settings =
          manifest.at("chips").at(chip_).at("options");
      settings["backend_path"] = backend_;
      settings["htp_performance_mode"] = "burst";
      std::vector<Ort::ConstEpDevice> devices;
      for (const auto& device : env_.GetEpDevices())
        if (device.EpName() == std::string("QNNExecutionProvider")) devices.push_back(device);
      if (devices.empty()) throw std::runtime_error("the QNN provider finds no device");
      options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
      options.AddConfigEntry("ep.share_ep_contexts", graphs_ > 1 ? "1" : "0");
      options.AppendExecutionProvider_V2(env_, devices, settings);
    });
  }

  Ort::Session& open(const std::string& model, std::function<void(Ort::SessionOptions&)> set_up) {
    if (!sessions_.count(model)) {
      const fs::path path = fs::u8path(model).lexically_normal();
      if (path.empty() || path.has_root_path() || *path.begin() == "..")
        throw std::runtime_error(model + " lies outside the package");
      Ort::SessionOptions options;
      set_up(options);
      sessions_.emplace(model, Ort::Session(env_, (folder_ / path).c_str(), options));
    }
    return sessions_.at(model);
  }

  Ort::Env& env_;
  fs::path folder_;
  std::string chip_, backend_;
  size_t graphs_ = 0;
  std::map<std::string, Ort::Session> sessions_;
};

}  // namespace tilepass
