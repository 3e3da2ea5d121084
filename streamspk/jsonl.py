"""JSON lines: the one serialiser of everything that the commands print as JSON."""

import msgspec


def json_line(record: object) -> str:
    """A record as one line of JSON, with its newline. Unicode's line separators are escaped."""
    line = msgspec.json.encode(record).decode()
    if not line.isascii():
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line + "\n"
