"""Sets tilepass up, rewrites Kokoro's generator, and builds a Piper voice into a package."""

import platform
import sys

from environment import lacking_here, prepare, run

VOICE, PACKAGE = "en_US-ljspeech-medium", "out/ljspeech"

if __name__ == "__main__":
    tilepass = (prepare("qnn,speech,html"), "-m", "tilepass")
    run(*tilepass, "kokoro", "export", "--tuned")
    run(*tilepass, "rewrite", "models/generator.onnx", "--tile", "16")
    if "qnn" in lacking_here():
        print("Left out: the package, since building one needs the compiler.", file=sys.stderr)
        sys.exit()
    emulates = (sys.platform, platform.machine()) == ("linux", "x86_64")
    quick = ("--budget", "60", "--precision", "fp16", *(() if emulates else ("--no-emulator",)))
    run(*tilepass, "piper", "build", VOICE, "-o", PACKAGE, *quick)
    run(*tilepass, "speak", PACKAGE, "This is a checked package.", "-o", "out/hello.wav")
