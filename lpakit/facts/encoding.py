"""From a file's bytes to its text."""

import codecs
import warnings

from lpakit.errors import InputError, Notice


def decode(name: str, content: bytes) -> str:
    # In UTF-16, every other byte of Latin text is zero.
    odd, even = content[1:400:2].count(0), content[:400:2].count(0)
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif abs(odd - even) > len(content[:400]) / 8:
        encodings = ["utf-16-le" if odd > even else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            decoded = content.decode(encoding)
        except UnicodeError:
            continue
        if encoding == "cp1252":
            # Windows-1252 accepts nearly any bytes, so UTF-8 with one bad byte would be garbled in silence.
            if not content.decode("utf-8", "ignore").isascii():
                break
            warnings.warn(f"{name} is not UTF-8, so it was read as Windows-1252.", Notice, stacklevel=2)
        return decoded.rstrip("\x1a")
    line = content.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
    raise InputError(f"{name}, line {line}: The encoding is mixed or unknown. Save the file as UTF-8.")
