"""The client's side of MIT's GSSAPI library, with the ticket that the environment names."""

import ctypes.util
from ctypes import CDLL, Structure, byref, c_char_p, c_size_t, c_uint32, c_void_p, string_at

_KERBEROS = bytes.fromhex("2a864886f712010202")
_SPNEGO = bytes.fromhex("2b0601050502")
_PRINCIPAL_NAME = _KERBEROS + b"\x01"
_MUTUAL, _IN_ORDER, _PROTECTED = 2, 4 | 8, 16 | 32
_COMPLETE, _CONTINUE_NEEDED = 0, 1


class _Buffer(Structure):
    _fields_ = (("length", c_size_t), ("value", c_void_p))


class _Input(Structure):
    _fields_ = (("length", c_size_t), ("value", c_char_p))


class _Oid(Structure):
    _fields_ = (("length", c_uint32), ("value", c_char_p))


class Initiator:
    """One login to a service. What the library allocates is never freed."""

    def __init__(self, service: str, *, spnego: bool = False, mutual: bool = True) -> None:
        self.is_complete = False
        self._library = CDLL(ctypes.util.find_library("gssapi_krb5"))
        self._name, self._context = c_void_p(), c_void_p()
        self._mechanism = _oid(_SPNEGO if spnego else _KERBEROS)
        self._flags = _IN_ORDER | _PROTECTED | (_MUTUAL if mutual else 0)
        name = _input(service.encode())
        self._call("gss_import_name", name, _oid(_PRINCIPAL_NAME), byref(self._name))

    def step(self, token: bytes = b"") -> bytes:
        """The next token for the server, given its last."""
        output = _Buffer()
        peer = (None, byref(self._context), self._name, self._mechanism, self._flags, 0, None)
        tokens = (_input(token), None, byref(output), None, None)
        self.is_complete = self._call("gss_init_sec_context", *peer, *tokens) == _COMPLETE
        return string_at(output.value, output.length)

    def wrap(self, plain: bytes, *, encrypt: bool) -> bytes:
        output = _Buffer()
        self._call("gss_wrap", self._context, encrypt, 0, _input(plain), None, byref(output))
        return string_at(output.value, output.length)

    def unwrap(self, token: bytes) -> bytes:
        output = _Buffer()
        self._call("gss_unwrap", self._context, _input(token), byref(output), None, None)
        return string_at(output.value, output.length)

    def _call(self, function: str, *arguments: object) -> int:
        minor = c_uint32()
        status = int(self._library[function](byref(minor), *arguments))
        if status not in (_COMPLETE, _CONTINUE_NEEDED):
            raise RuntimeError(f"{function} failed with {status:#x}, minor {minor.value}")
        return status


def _input(value: bytes) -> object:
    return byref(_Input(len(value), value))


def _oid(value: bytes) -> object:
    return byref(_Oid(len(value), value))
