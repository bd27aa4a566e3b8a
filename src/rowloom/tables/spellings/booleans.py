"""True and false, in any letter case."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class BooleanSpelling:
    true: str = "true"
    false: str = "false"

    def parse(self, texts: pa.Array) -> pa.Array:
        return pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true"])).cast(pa.bool_())

    def write(self, values: pa.Array) -> pa.Array:
        return pc.if_else(values, self.true, self.false)

    def fitted(self, texts: pa.Array) -> "BooleanSpelling":
        word = min(texts.filter(self.parse(texts).is_valid()).to_pylist(), default="true")
        case = str.upper if word.isupper() else str.lower if word.islower() else str.title
        return BooleanSpelling(case("true"), case("false"))
