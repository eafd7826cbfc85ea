"""DGL's names for types, policies and tables."""

from dataclasses import dataclass

from rowfleet.errors import InvalidArgument

NID = "_ID"
EID = "_ID"

EdgeType = tuple[str, str, str]

DEFAULT_NTYPE = "_N"
DEFAULT_ETYPE: EdgeType = ("_N", "_E", "_N")


def parse_etype(text: str) -> EdgeType:
    parts = text.split(":")
    if len(parts) != 3:
        raise InvalidArgument(f"the edge type {text!r} is not SRC:REL:DST")
    return parts[0], parts[1], parts[2]


def canonical_policy(text: str) -> str:
    text = {"node": "node~_N", "edge": "edge~_N:_E:_N", "edge~_E": "edge~_N:_E:_N"}.get(text, text)
    if not text.startswith(("node~", "edge~")):
        raise InvalidArgument(f"the policy {text!r} is not node~TYPE or edge~SRC:REL:DST")
    return text


@dataclass(frozen=True)
class HeteroDataName:
    """Its `str` is the name of a table of graph data."""

    policy_str: str
    data_name: str

    def is_node(self) -> bool:
        return self.policy_str.startswith("node~")

    def is_edge(self) -> bool:
        return not self.is_node()

    def get_type(self) -> str | EdgeType:
        return self.policy_str[5:] if self.is_node() else parse_etype(self.policy_str[5:])

    def get_name(self) -> str:
        return self.data_name

    def __str__(self) -> str:
        return f"{self.policy_str}~{self.data_name}"
