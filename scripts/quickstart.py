"""Sets tilepass up, builds a Piper voice into a package, and speaks through it."""

import platform
import sys

from environment import lacking_here, prepare, run

VOICE, PACKAGE = "en_US-ljspeech-medium", "out/ljspeech"

if __name__ == "__main__":
    tilepass = (prepare("qnn,speech,html"), "-m", "tilepass")
    flags = []
    if "qnn" in lacking_here():
        print("Without the compiler, the package is for the CPU alone.", file=sys.stderr)
        flags = ["--chip", "none"]
    elif (sys.platform, platform.machine()) != ("linux", "x86_64"):
        print("Without the emulator, the package is in fp16.", file=sys.stderr)
        flags = ["--no-emulator"]
    run(*tilepass, "piper", "build", VOICE, "-o", PACKAGE, *flags)
    run(*tilepass, "speak", PACKAGE, "This is a checked package.", "-o", "out/hello.wav")
