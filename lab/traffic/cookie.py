"""The SYN cookie of a gateway with `dataplane.test_cookie_key`: see dataplane/door/cookie.h."""

import ctypes
import struct
from ipaddress import ip_address

from lab.addresses import is_ipv6
from lab.frames import Segment

# MSS 1460, SACK permitted, window shift 7; and the same as a cookie's clear bits, in epoch 0.
SYN_OPTIONS = bytes.fromhex("020405b4 0402 01 030307")
CLEAR_BITS = 0x40 | 3 << 4 | 7
MULTIPLIER = 0x9E3779B1

OSSL_PARAM_UNSIGNED_INTEGER = 2

libcrypto = ctypes.CDLL("libcrypto.so.3")
libcrypto.EVP_Q_mac.restype = ctypes.c_void_p


class Parameter(ctypes.Structure):
    """OpenSSL's OSSL_PARAM."""

    _fields_ = [("key", ctypes.c_char_p), ("type", ctypes.c_uint), ("data", ctypes.c_char_p),
                ("size", ctypes.c_size_t), ("returned_size", ctypes.c_size_t)]


SHORT_DIGEST = (Parameter * 2)(
    Parameter(b"size", OSSL_PARAM_UNSIGNED_INTEGER, struct.pack("=I", 8), 4))


def siphash(key: bytes, message: bytes) -> int:
    digest = ctypes.create_string_buffer(8)
    if not libcrypto.EVP_Q_mac(None, b"SIPHASH", None, None, SHORT_DIGEST,
                               key, ctypes.c_size_t(len(key)),
                               message, ctypes.c_size_t(len(message)),
                               digest, ctypes.c_size_t(len(digest)), None):
        raise OSError("OpenSSL offers no SipHash")
    return int.from_bytes(digest.raw, "little")


def cookie_for(key: bytes, syn: Segment) -> int:
    """The SYN must carry SYN_OPTIONS."""
    client, server = ip_address(syn.source).packed, ip_address(syn.destination).packed
    rest = struct.pack("<HHI", syn.destination_port, syn.source_port, CLEAR_BITS)
    mac = siphash(key, rest + client + server if is_ipv6(syn.source) else server + client + rest)
    return ((mac + syn.sequence) * MULTIPLIER << 8 | CLEAR_BITS) % 2**32
