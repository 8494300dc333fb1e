"""Seeded request streams: well-formed ones, and the same with damage that has fooled parsers."""
from typing import NamedTuple

METHODS = [b"GET", b"POST", b"PUT", b"HEAD", b"DELETE", b"OPTIONS", b"M-SEARCH"]
TARGETS = [b"/", b"/buy/%34%32?sku=1&a=b?c", b"//a/../b;c", b"http://shop.example:80/buy?a",
           b"HTTP://[2001:db8::1]", b"/" + b"long" * 30]
FIELDS = [(b"Accept", b"*/*"), (b"Cookie", b'a="b; uid=\xe9'), (b"Empty", b""),
          (b"Connection", b"keep-alive"), (b"Connection", b"close, Accept, Content-Length"),
          (b"Connection", b"Upgrade, Transfer-Encoding"), (b"Upgrade", b"websocket"),
          (b"Expect", b"100-continue"), (b"TE", b"trailers"), (b"Content_Length", b"3"),
          (b"X-Forwarded-For", b"198.18.0.7"), (b"User-Agent", b"a\tb " * 40),
          (b"!#$%&'*+-.^_`|~-and-longer-than-a-vector", b"Content-Length: 3")]
CONTENTS = [b"a", b"\r\n", b"0\r\n\r\n", b"\0\xff", b"GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"]
ODD_BYTES = [bytes([byte]) for byte in b"\r\n\0\t\v\f :;,+-_0179afx\"\x7f\x85\xa0"] + [b"\r\n"]
ODD_LINES = [b"Content-Length: 0", b"Content-Length: 3", b"Content-Length: 3, 3",
             b"Content-Length : 3", b"Content-Length: 18446744073709551619",
             b"Transfer-Encoding: chunked", b"Transfer-Encoding: identity",
             b"Transfer-Encoding: gzip, chunked", b"Transfer-Encoding:\vchunked",
             b" Transfer-Encoding: chunked", b"A: b\nContent-Length: 3",
             b"A: b\rTransfer-Encoding: chunked", b"Host: other", b"0", b"1;a=\"", b""]


class Request(NamedTuple):
    end: int  # its offset in the stream
    method: bytes
    target: bytes
    content: bytes


def field_line(random, name, value):
    name = random.choice([name, name.lower(), name.upper()])
    before, after = random.choices([b" ", b" ", b"", b"\t ", b"  "], k=2)
    return name + b":" + before + value + after + b"\r\n"


def chunked(random, pieces):
    def size_line(size):
        digits = random.choice([b"%x", b"%X", b"%08x"]) % size
        return digits + random.choice([b"", b"", b";a", b';a=b;c="d e"']) + b"\r\n"

    chunks = b"".join(size_line(len(piece)) + piece + b"\r\n" for piece in pieces)
    return chunks + size_line(0) + random.choice([b"", b"Digest: a\r\nCookie: b\r\n"]) + b"\r\n"


def framed_body(random, version):
    """Returns the framing fields, the content, and the body as sent."""
    pieces = [random.choice(CONTENTS) * random.randint(1, 3) for _ in range(random.randrange(4))]
    content = b"".join(pieces)
    if version == b"HTTP/1.1" and random.random() < 0.4:
        coding = random.choice([b"chunked", b"Chunked"])
        return [(b"Transfer-Encoding", coding)], content, chunked(random, pieces)
    if content or random.random() < 0.5:
        length = random.choice([b"%d", b"%04d"]) % len(content)
        return [(b"Content-Length", length)], content, content
    return [], b"", b""


def well_formed(random):
    """Returns a stream of pipelined requests, and what it holds."""
    stream, requests = b"", []
    for _ in range(random.randint(1, 3)):
        method, target = random.choice(METHODS), random.choice(TARGETS)
        version = random.choice([b"HTTP/1.1"] * 4 + [b"HTTP/1.0"])
        fields, content, body = framed_body(random, version)
        fields += random.sample(FIELDS, random.randrange(5))
        if version == b"HTTP/1.1" or random.random() < 0.5:
            fields.append((b"Host", b"shop.example"))
        random.shuffle(fields)
        stream += random.choice([b""] * 9 + [b"\r\n"]) + b" ".join([method, target, version])
        stream += b"\r\n" + b"".join(field_line(random, *field) for field in fields)
        stream += b"\r\n" + body
        requests.append(Request(len(stream), method, target, content))
    return stream, requests


def damage(random, stream):
    lines = stream.split(b"\r\n")
    at = random.randrange(len(lines))
    line = lines[at]
    kind = random.randrange(5)
    if kind == 0:
        lines.insert(at, random.choice(ODD_LINES))
    elif kind == 1:
        lines.insert(at, random.choice(lines))
    elif kind == 2:
        lines[at:at + 2] = [random.choice([b"", b"\n", b"\r"]).join(lines[at:at + 2])]
    else:
        edges = [0, len(line), max(line.find(b":"), 0), line.find(b":") + 1]
        place = random.choice(edges + [random.randint(0, len(line))] * 2)
        inserted = random.choice(ODD_BYTES + [b""])
        lines[at] = line[:place] + inserted + line[place + random.randrange(2):]
    return b"\r\n".join(lines)


def damaged(random):
    stream, _ = well_formed(random)
    for _ in range(random.choice([1, 1, 1, 1, 2, 3])):
        stream = damage(random, stream)
    return stream
