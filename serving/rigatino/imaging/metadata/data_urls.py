"""Images embedded in text, which can show what was removed."""

import re

# JSON may escape the slashes and the line breaks. An SVG need not be in base64, and then ends with its string.
_IMAGE_URL = re.compile(
    rb"data:image\\?/[\w.+-]{1,32}(?:;[\w.=-]{1,64}){0,4}?"
    rb"(?:;base64,(?:[\w+/=%-]++|\\[/rn]|\\u00(?:2[bB]|3[dD])|\r?\n(?=[\w+/=]{16}))*+|,(?:[^\"\\]++|\\.)*+)"
)


def remove_image_urls(text: bytes) -> bytes:
    """Replace each image data URL with an empty data URL. JSON and XML stay valid."""
    return _IMAGE_URL.sub(b"data:,", text)
