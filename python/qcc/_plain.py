"""Bases of the results that are built-in types but for their look in a notebook.

They are pickled and copied as those types, so they load without qcc.
"""

import codecs
import collections
from typing import Any, SupportsIndex

# `torch.save` uses this protocol, and by default `torch.load` calls few functions, not `str` or `dict`.
_TORCHS_PROTOCOL = 2


class PlainStr(str):
    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        if protocol == _TORCHS_PROTOCOL:
            # Of those functions only `encode` can return a string, and this codec undoes itself.
            return codecs.encode, (codecs.encode(str(self), "rot13"), "rot13")
        return str, (str(self),)


class PlainDict(dict[str, Any]):
    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        kind = collections.OrderedDict if protocol == _TORCHS_PROTOCOL else dict
        return kind, (), None, None, iter(self.items())
