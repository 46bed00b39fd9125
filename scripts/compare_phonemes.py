"""How far the phonemes that Kokoro is given agree with misaki's lexicon, on which it was trained.

Needs only misaki's data: pip install --no-deps --ignore-requires-python misaki
"""

import argparse
import json
import random
import re
from collections import Counter
from difflib import SequenceMatcher
from importlib.util import find_spec
from pathlib import Path

from tilepass.kokoro.phonemes import KokoroReader

ACCENTS = {"American": ("us_gold.json", "af_any"), "British": ("gb_gold.json", "bf_any")}
# misaki makes this change as its last step.
FINAL = str.maketrans("ɾʔ", "Tt")


def lexicon(name: str) -> dict[str, str]:
    """Words in lower case that have one pronunciation."""
    spec = find_spec("misaki")
    if not spec:
        raise SystemExit(__doc__)
    entries = json.loads((Path(spec.origin).with_name("data") / name).read_text("utf-8"))
    return {
        word: phonemes.translate(FINAL)
        for word, phonemes in entries.items()
        if isinstance(phonemes, str) and re.fullmatch("[a-z]{2,}", word)
    }


def unstressed(phonemes: str) -> str:
    return re.sub("[ˈˌ]", "", phonemes)


def differences(ours: str, theirs: str) -> list[tuple[str, str]]:
    steps = SequenceMatcher(None, ours, theirs).get_opcodes()
    return [(ours[a:b], theirs[c:d]) for change, a, b, c, d in steps if change != "equal"]


def compare(accent: str, count: int, seed: int) -> None:
    file, voice = ACCENTS[accent]
    known, reader = lexicon(file), KokoroReader(voice)
    words = random.Random(seed).sample(sorted(known), count)
    pairs = [(reader.read_whole(word).phonemes, known[word]) for word in words]
    plain = [(unstressed(ours), unstressed(theirs)) for ours, theirs in pairs]
    found = Counter(change for pair in plain for change in differences(*pair))
    wrong = sum(max(map(len, change)) * times for change, times in found.items())
    symbols = sum(len(theirs) for _, theirs in plain)
    print(f"{accent}: {count:,} of {len(known):,} words")
    print(f"  the same word            {sum(a == b for a, b in pairs) / count:.1%}")
    print(f"  the same but for stress  {sum(a == b for a, b in plain) / count:.1%}")
    print(f"  the same symbols         {1 - wrong / symbols:.1%}")
    doubled = [sum("ɹɹ" in pair[side] for pair in plain) for side in (0, 1)]
    print("  a doubled r              {} of ours, {} of misaki's".format(*doubled))
    commonest = (f"{a or '∅'}→{b or '∅'} {times}" for (a, b), times in found.most_common(12))
    print(f"  ours → misaki's          {', '.join(commonest)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for accent in ACCENTS:
        compare(accent, arguments.words, arguments.seed)


if __name__ == "__main__":
    main()
