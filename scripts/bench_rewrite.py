"""Time and peak memory of rewrite --no-verify on Kokoro, beside onnx alone and onnxslim."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarking import finish, load_and_save, parser, ratio, tilepass_rewrite, time_processes

from tilepass.kokoro.assets import model_file
from tilepass.targets.host import host_setup
from tilepass.targets.results import Results, Row, Table

SLIM = "import onnxslim, sys; onnxslim.slim(sys.argv[1], sys.argv[2])"


def main() -> None:
    arguments = parser(__doc__, "rewrite").parse_args()
    source = model_file()
    with TemporaryDirectory() as folder:
        output = Path(folder, "out.onnx")
        commands = {
            "tilepass rewrite --no-verify": tilepass_rewrite(source, output),
            "onnx load and save-ref": load_and_save(source, output),
            "onnxslim": ["-c", SLIM, source, output],
        }
        ours, bare, slim = time_processes(commands, repeats=5)
    row = Row(workload="Kokoro-82M, float32, 325 MB", ours=ours, alternatives=[bare, slim])
    time, memory = ratio(ours.ms, bare.ms), ratio(ours.peak_memory_bytes, bare.peak_memory_bytes)
    targets = {
        f"at most 2× the time of load and save: {time:.2f}×": time <= 2,
        f"at most 1.3× its memory: {memory:.2f}×": memory <= 1.3,
        f"faster than onnxslim: {ratio(slim.ms, ours.ms):.2f}×": ratio(slim.ms, ours.ms) > 1,
    }
    finish(Results([Table("Rewriting Kokoro", [row])], host_setup()), arguments.output, targets)


if __name__ == "__main__":
    main()
