"""Fuzzes the skill-map parser, the rules over it, and the number reader. `make fuzz` runs it."""

import sys
from fractions import Fraction

import atheris

with atheris.instrument_imports(include=["evalfarm_tutoring", "evalfarm_core.checks.numbers"]):
    from evalfarm_core.checks.numbers import final_answer, read_number
    from evalfarm_tutoring.transcripts import TranscriptMessage, bundled_profile, check_transcript

# Bytes above 127 stand for whole pieces, which the fuzzer could not spell its way to.
PIECES = [
    *("\nTopic: A  overall: 5%\n", "Topic:", "target:", "\nB [████░░░░░░] 2/5\n", "\nC: 3/5\n", "\nD  ?\n"),
    *(
        "██",
        "░░",
        "/5",
        "  ",
        "<-",
        "```",
        "---",
        "\nNotes:\n",
        "a lesson",
        " or ",
        "do you want ",
        "explain",
    ),
    *(
        "½",
        "²",
        "⁄",
        "−",
        "٣",
        "1,000",
        "e999",
        r"\frac{",
        "answer is ",
        "\u2028",
        "\ud800",
        "İ",
        "？",
        "×10^",
    ),
]


def check(data):
    text = "".join(chr(byte) if byte < 128 else PIECES[byte % len(PIECES)] for byte in data)
    number = read_number(text)
    assert number is None or isinstance(number, Fraction)
    answer = final_answer(text)
    assert answer is None or read_number(answer) is not None
    said, _, replied = text.rpartition("\0")
    turns = [said, replied, f"resume from: {said}", replied, "save state", said]
    messages = [TranscriptMessage(("user", "assistant")[n % 2], turn) for n, turn in enumerate(turns)]
    profile = bundled_profile(("default", "target")[len(data) % 2])
    assert all(finding.message_index % 2 for finding in check_transcript(messages, profile).findings)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
