"""Who each row is about, and the keyed split of those people into training, validation and control."""

import hmac
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowloom.tables.cells import Hashes, mix, row_hashes
from rowloom.tables.schema import Name, TableSchema

CONTROL_SHARE = 0.2
VALIDATION_SHARE = 0.08
PERSON = "person of the row"
"""A column that is added to a related table's rows, whose person another table decides."""


class Side(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    CONTROL = 2


def person_ids(frame: pd.DataFrame, schema: TableSchema) -> NDArray[np.int64]:
    """Each row's person, numbered from 0. A row whose person columns are all null is a person of its own."""
    if not schema.person:
        return np.arange(len(frame), dtype=np.int64)
    return np.asarray(pd.factorize(_identities(frame, schema))[0], np.int64)


def person_hashes(frame: pd.DataFrame, schema: TableSchema, secret: bytes) -> Hashes:
    """A keyed hash for each row, equal for one person's rows and unaffected by the order or number of other rows."""
    # pandas hashes bytes with SipHash-2-4, a keyed pseudorandom function, far faster than an HMAC for each row.
    # It takes its 16-byte key as text, so each byte carries seven bits.
    key = bytes(byte & 0x7F for byte in hmac.digest(secret, b"people", "sha256")[:16]).decode("ascii")
    messages = _identities(frame, schema).astype("<u8").view("V8").astype(object)
    return np.asarray(pd.util.hash_array(messages, hash_key=key, categorize=False))


def split(hashes: Hashes) -> NDArray[np.int8]:
    """The `Side` of each hash. The cut-offs are fixed, so nobody changes sides when others come or go."""
    sides = np.full(len(hashes), Side.TRAINING, np.int8)
    sides[hashes < np.uint64((CONTROL_SHARE + VALIDATION_SHARE) * 2**64)] = Side.VALIDATION
    sides[hashes < np.uint64(CONTROL_SHARE * 2**64)] = Side.CONTROL
    return sides


def _identities(frame: pd.DataFrame, schema: TableSchema) -> Hashes:
    """Rows are known by their person, failing that by their key, and failing that by their content."""

    def hashes_of(names: tuple[Name, ...] | list[Name], rows: NDArray[np.bool_]) -> Hashes:
        return row_hashes((frame[name] if rows.all() else frame[name][rows] for name in names), int(rows.sum()))

    identities, unknown = np.zeros(len(frame), np.uint64), np.ones(len(frame), bool)
    for rank, names in enumerate((schema.person, schema.key)):
        if names:
            known = unknown & frame[list(names)].notna().any(axis=1).to_numpy()
            # The rank keeps the guest with order 7 apart from customer 7.
            identities[known] = hashes_of(names, known) + np.uint64(rank)
            unknown &= ~known
    if unknown.any():
        content = hashes_of(sorted(schema.names, key=str), unknown)
        # Without the copy number all twins land on one side, and honest output then seems to copy training rows.
        copy_number = pd.Series(content).groupby(content, sort=False).cumcount().to_numpy(np.uint64)
        identities[unknown] = mix(content, copy_number)
    return identities
