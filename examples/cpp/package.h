// Runs a tilepass package. This is the part to copy into an app; docs/packages.md explains it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilepass {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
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
  // `chip` is as the phone reports it. If the package has no binary for it, on_npu() is false and
  // all runs on the CPU. Otherwise `env` must have the QNN provider, and `backend` is its library.
  Package(Ort::Env& env, const fs::path& folder, std::string chip = "", std::string backend = "")
      : env_(env), folder_(folder), chip_(std::move(chip)), backend_(std::move(backend)) {
    std::ifstream file(folder / "package.json");
    if (!file) throw std::runtime_error(folder.string() + " holds no package.json");
    manifest = Json::parse(file);
    if (manifest.at("format") != "tilepass.package" || manifest.at("version") > 4)
      throw std::runtime_error("this runner reads versions 1 to 4 of tilepass.package");
    for (char& letter : chip_) letter = std::tolower(static_cast<unsigned char>(letter));
    const Json& chips = manifest.at("chips");
    if (!chips.contains(chip_) && !chip_.empty() && chip_.back() == 'p') chip_.pop_back();
    if (!chips.contains(chip_)) chip_.clear();
    for (const auto& [name, listed] : manifest.at("files").items()) inside(name);
    for (const Json& step : manifest.at("steps"))
      for (const Json& graph : step.value("graphs", Json::array())) graphs_.push_back(graph);
  }

  Package(const Package&) = delete;
  ~Package() { close(); }

  bool on_npu() const { return !chip_.empty(); }

  // Frees every model. A later run opens them again.
  void close() {
    // The last first: a binary's graphs lean on the one that loaded it.
    for (; !opened_.empty(); opened_.pop_back()) sessions_.erase(opened_.back());
  }

  // Calls `sink` for each window if the package streams, and otherwise once.
  // Gives the number of windows that the NPU could not hold, and that ran in float.
  // After an error, as when the NPU has restarted, the next run opens every model again.
  int run(Values values, const Sink& sink) try {
    float_windows_ = 0;
    if (has(manifest, "defaults")) values = with(call(on_cpu(manifest["defaults"]), {}), values);
    if (has(manifest, "pinned") && !takes(manifest["pinned"], values))
      sink(in_float(manifest["pinned"].at("original"), values));
    else
      run_steps(0, values, sink);
    return float_windows_;
  } catch (const Ort::Exception&) {
    close();
    throw;
  }

  Json manifest;

 private:
  static bool takes(const Json& pinned, const Values& values) {
    for (const auto& [name, shape] : pinned.at("shapes").items())
      if (shape != Json(shape_of(find(values, name)))) return false;
    const Json switches = pinned.value("switches", Json::object());
    for (const auto& [name, flag] : switches.items())
      if (flag != *find(values, name)->GetTensorData<bool>()) return false;
    for (const Json& limit : pinned.value("limits", Json::array())) {
      const int64_t size = shape_of(find(values, limit.at("input"))).at(limit.at("axis"));
      if (size < limit.value("least", 0) || size > limit.at("size").get<int64_t>()) return false;
    }
    return true;
  }

  // Takes a window's outputs, and its bounds. There are none if the step ran whole.
  using PartSink = std::function<void(const Values& part, const Values& window)>;

  void run_steps(size_t first_step, Values values, const Sink& sink) {
    const Json &steps = manifest.at("steps"), &stream = manifest.at("stream");
    for (size_t index = first_step; index < steps.size(); ++index) {
      const Json& step = steps[index];
      if (step.at("kind") == "host") {
        values = with(values, call(on_cpu(step.at("model"), step.at("optimize")), values));
      } else if (!stream.is_null() && stream.at("step") == step.at("name")) {
        auto go_on = [&](const Values& part, const Values& window) {
          run_steps(index + 1, with(values, part),
                    [&](const Values& made) { sink(trim_last(made, window)); });
        };
        return run_windows(step, values, has(stream, "trim"), go_on);
      } else {
        std::vector<Values> parts;
        run_windows(step, values, false, [&](const Values& part, auto&) { parts.push_back(part); });
        for (const auto& [name, output] : step.at("outputs").items())
          values[name] = join(parts, name, output.at("length"));
      }
    }
    sink(values);
  }

  Values trim_last(const Values& made, Values window) {
    const Json& stream = manifest.at("stream");
    if (!has(stream, "trim") || window.empty()) return made;
    int number = 0;
    for (const auto& [name, axis] : stream.at("axes").items())
      window["window_out" + std::to_string(number++)] = find(made, name);
    return with(made, call(on_cpu(stream.at("trim")), window));
  }

  void run_windows(const Json& step, const Values& values, bool with_overlap, const PartSink& sink) {
    const Json &graphs = step.at("graphs"), &overlap = step.at("overlap");
    const int64_t frames = count_frames(step, values);
    if (frames < step.at("shortest") || (overlap.is_null() && frames > graphs.back().at("size"))) {
      if (!has(step, "host_model")) throw std::runtime_error("the input's length fits no graph");
      return sink(in_float(step.at("host_model"), values), {});
    }
    const int64_t left = overlap.is_null() ? 0 : overlap.at("left").get<int64_t>();
    const int64_t right = overlap.is_null() ? 0 : overlap.at("right").get<int64_t>();
    std::vector<float> spare;
    for (int64_t first = 0, last; first < frames; first = last) {
      const int64_t start = std::max<int64_t>(first - left, 0);
      auto fits = [&](const Json& graph) { return graph.at("size") >= frames - start; };
      const Json& graph = *std::find_if(graphs.begin(), graphs.end() - 1, fits);
      const int64_t stop = std::min(start + graph.at("size").get<int64_t>(), frames);
      last = stop == frames ? frames : stop - right;
      if (last <= first) throw std::runtime_error("package.json is damaged");

      const Values kept = bounds({start, stop, first, last, frames});
      const Values window = with_overlap ? bounds({start, stop, start, stop, stop}) : kept;
      auto trimmed = [&](const Values& computed) {
        return call(on_cpu(step.at("trim")), with(computed, window));
      };
      const Values padded = call(on_cpu(graph.at("pad")), with(values, window));
      const Values computed = compute(graph, padded);
      Values part = trimmed(computed);
      if (!holds(graph, with(with(padded, computed), with(part, window)), spare))
        part = trimmed(in_float(graph.at("float_model"), padded));
      sink(part, kept);
    }
  }

  // Whether the NPU's result can be kept. If so, what it has to spare is added to `spare`.
  bool holds(const Json& graph, const Values& values, std::vector<float>& spare) {
    if (!on_npu() || !has(graph, "guard")) return true;
    const Tensor more = call(on_cpu(graph.at("guard")), values).at("tilepass_spare");
    std::vector<float> total = spare;
    total.resize(shape_of(more).at(0));
    for (size_t output = 0; output < total.size(); ++output) {
      total[output] += more->GetTensorData<float>()[output];
      if (!(total[output] >= 0)) return false;  // A NaN too.
    }
    spare = total;
    return true;
  }

  Values in_float(const std::string& model, const Values& values) {
    ++float_windows_;
    return call(on_cpu(model), values);
  }

  static Values bounds(const std::vector<int64_t>& numbers) {
    const Tensor tensor = allocate({5}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
    std::copy(numbers.begin(), numbers.end(), tensor->GetTensorMutableData<int64_t>());
    return {{"tilepass_window", tensor}};
  }

  static bool has(const Json& object, const char* key) {
    return object.contains(key) && !object.at(key).is_null();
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
    if (parts.size() == 1 || length.is_null()) return parts.back().at(name);
    const Tensor& head = parts.front().at(name);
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

  Values compute(const Json& graph, const Values& padded) {
    if (!on_npu()) return call(on_cpu(graph.at("float_model")), padded);
    {
      // The provider parks a binary's unopened graphs in one list for the whole process, where
      // they would outlive this package or meet another's. So they are all opened together.
      static std::mutex opening;
      const std::lock_guard<std::mutex> lock(opening);
      for (const Json& each : graphs_)
        if (!fs::exists(inside(each.at("compiled").at(chip_))))
          throw std::runtime_error("a compiled graph is missing; copy the package again");
      for (const Json& each : graphs_) open_compiled(each);
    }
    // Of a shared binary's sessions, only the first can set the clocks.
    Ort::Session& voter = open_compiled(is_shared() ? graphs_.front() : graph);
    set_clocks(voter, "burst");
    const Values computed = call(open_compiled(graph), padded);
    set_clocks(voter, "low_power_saver");
    return computed;
  }

  static void set_clocks(Ort::Session& session, const char* mode) {
    const char* key = "ep.dynamic.qnn_htp_performance_mode";
    session.SetEpDynamicOptions(&key, &mode, 1);
  }

  bool is_shared() const {
    return graphs_.size() > 1 && !manifest.at("chips").at(chip_).value("binary_each", false);
  }

  Ort::Session& open_compiled(const Json& graph) {
    const Json& target = manifest.at("chips").at(chip_);
    return open(graph.at("compiled").at(chip_), [&](Ort::SessionOptions& options) {
      std::unordered_map<std::string, std::string> settings = target.at("options");
      settings["backend_path"] = backend_;
      std::vector<Ort::ConstEpDevice> devices;
      for (const auto& device : env_.GetEpDevices())
        if (device.EpName() == std::string("QNNExecutionProvider")) devices.push_back(device);
      if (devices.empty()) throw std::runtime_error("the QNN provider finds no device");
      options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
      options.AddConfigEntry("ep.share_ep_contexts", is_shared() ? "1" : "0");
      options.AppendExecutionProvider_V2(env_, devices, settings);
    });
  }

  Ort::Session& open(const std::string& model, std::function<void(Ort::SessionOptions&)> set_up) {
    if (!sessions_.count(model)) {
      Ort::SessionOptions options;
      set_up(options);
      sessions_.emplace(model, Ort::Session(env_, inside(model).c_str(), options));
      opened_.push_back(model);
    }
    return sessions_.at(model);
  }

  // Links are followed, so one that leaves the package is refused too.
  fs::path inside(const std::string& name) const {
    const fs::path path = fs::weakly_canonical(folder_ / fs::u8path(name));
    const fs::path within = path.lexically_relative(fs::canonical(folder_));
    if (within.empty() || *within.begin() == "..")
      throw std::runtime_error(name + " lies outside the package");
    return path;
  }

  Ort::Env& env_;
  fs::path folder_;
  std::string chip_, backend_;
  std::vector<Json> graphs_;
  int float_windows_ = 0;
  std::vector<std::string> opened_;
  std::map<std::string, Ort::Session> sessions_;
};

}  // namespace tilepass
