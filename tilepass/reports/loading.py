"""The few lines with which an app loads a drop-in or a package."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from tilepass.build.reporting.outcome import Build
from tilepass.reports.blocks import Block, Code, Heading

_PYTHON = """\
import onnxruntime as ort, onnxruntime_qnn as qnn
if all(d.ep_name != "QNNExecutionProvider" for d in ort.get_ep_devices()):
    ort.register_execution_provider_library("QNNExecutionProvider", qnn.get_library_path())
devices = [d for d in ort.get_ep_devices() if d.ep_name == "QNNExecutionProvider"]
devices = [d for d in devices if d.device.type == ort.OrtHardwareDeviceType.NPU] or devices
options = ort.SessionOptions()
options.add_provider_for_devices(devices, {{"backend_path": qnn.get_qnn_htp_path(), {pairs}}})
session = ort.InferenceSession({name}, options)  # Again, if a run raises "NPU crashed".
burst = ort.RunOptions()  # Give it to each run.
burst.add_run_config_entry("qnn.htp_perf_mode", "burst")
burst.add_run_config_entry("qnn.htp_perf_mode_post_run", "low_power_saver")"""
_KOTLIN = """\
if (env.epDevices.none {{ it.epName == "QNNExecutionProvider" }})
    env.registerExecutionProviderLibrary("QNNExecutionProvider", "libonnxruntime_providers_qnn.so")
val devices = env.epDevices.filter {{ it.epName == "QNNExecutionProvider" }}
val options = OrtSession.SessionOptions()
options.addExecutionProvider(devices, mapOf("backend_path" to "libQnnHtp.so", {pairs}))
val session = env.createSession(File(context.filesDir, {name}).path, options)  // Again, if a run throws "NPU crashed".
val burst = OrtSession.RunOptions()  // Give it to each run.
burst.addRunConfigEntry("qnn.htp_perf_mode", "burst")
burst.addRunConfigEntry("qnn.htp_perf_mode_post_run", "low_power_saver")"""
_CPP = """\
std::vector<Ort::ConstEpDevice> devices;
auto find = [&] {{ for (auto d : env.GetEpDevices()) if (std::string(d.EpName()) == "QNNExecutionProvider") devices.push_back(d); }};
if (find(), devices.empty()) env.RegisterExecutionProviderLibrary("QNNExecutionProvider", ORT_TSTR("libonnxruntime_providers_qnn.so")), find();
Ort::SessionOptions options;
options.AppendExecutionProvider_V2(env, devices, std::unordered_map<std::string, std::string>{{{{"backend_path", "libQnnHtp.so"}}, {pairs}}});
Ort::Session session(env, ORT_TSTR({name}), options);  // Again, if a run throws "NPU crashed".
Ort::RunOptions burst;  // Give it to each run.
burst.AddConfigEntry("qnn.htp_perf_mode", "burst");
burst.AddConfigEntry("qnn.htp_perf_mode_post_run", "low_power_saver");"""
_RUN = """\
from tilepass.runner import Runner
with Runner({name}, on="{on}"{chip}) as runner:
    outputs = runner.run(feeds).outputs"""
_SPEAK = """\
from tilepass.speech.speak import open_speaker
speaker = open_speaker({name}, on="{on}"{chip})
for chunk in speaker.chunks(speaker.front.read("Good morning.")):
    play(chunk.samples)"""
_JAVA = """\
try (Model model = Model.open(new File(context.getFilesDir(), {name}), {npu})) {{
  model.stream(inputs, new Cancellation(), part -> use(part));
}}"""
_LANGUAGES = {
    "Python": (_PYTHON, "{}: {}"),
    "Kotlin": (_KOTLIN, "{} to {}"),
    "C++": (_CPP, "{{{}, {}}}"),
}


def loading_blocks(output: str, options: Mapping[str, str]) -> Iterator[Block]:
    for language, (text, pair) in _LANGUAGES.items():
        name = json.dumps(output if language == "Python" else Path(output).name, ensure_ascii=False)
        name = name.replace("$", "\\$") if language == "Kotlin" else name
        pairs = ", ".join(pair.format(*map(json.dumps, one)) for one in options.items())
        yield Heading(f"To load it in {language}")
        yield Code(text.format(name=name, pairs=pairs))


def package_code_blocks(build: Build) -> Iterator[Block]:
    name = json.dumps(build.output, ensure_ascii=False)
    on = "npu" if build.chips else "cpu"
    chip = f', chip="{build.chips[0]}"' if len(build.chips) > 1 else ""
    yield Heading("To load it in Python")
    yield Code((_SPEAK if build.speaks else _RUN).format(name=name, on=on, chip=chip))
    yield Heading("To load it in Java, on Android")
    yield Code(_JAVA.format(name=name, npu="new Npu(Build.SOC_MODEL)" if build.chips else "null"))
