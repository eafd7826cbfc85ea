"""DGL's names for types, policies and tables."""

from dataclasses import dataclass

from rowfleet.errors import InvalidArgument

NID = "_ID"
EID = "_ID"

EdgeType = tuple[str, str, str]

DEFAULT_NTYPE = "_N"
DEFAULT_ETYPE: EdgeType = ("_N", "_E", "_N")


def parse_etype(text: str) -> EdgeType:
    """Splits "SRC:REL:DST" into an edge type's triple, or raises `InvalidArgument`."""
    parts = text.split(":")
    if len(parts) != 3:
        raise InvalidArgument(f"the edge type {text!r} is not SRC:REL:DST")
    return parts[0], parts[1], parts[2]


def canonical_policy(text: str) -> str:
    """Returns a policy's full name, such as "node~_N" for "node", or raises `InvalidArgument`."""
    text = {"node": "node~_N", "edge": "edge~_N:_E:_N", "edge~_E": "edge~_N:_E:_N"}.get(text, text)
    if not text.startswith(("node~", "edge~")):
        raise InvalidArgument(f"the policy {text!r} is not node~TYPE or edge~SRC:REL:DST")
    return text


@dataclass(frozen=True)
class HeteroDataName:
    """The name of a node or edge feature. Its `str`, such as "node~user~x", names the table.

    Attributes:
        policy_str: The policy of its node or edge type, such as "node~user".
        data_name: The feature's own name, such as "x".
    """

    policy_str: str
    data_name: str

    def is_node(self) -> bool:
        """Returns whether it is a feature of nodes."""
        return self.policy_str.startswith("node~")

    def is_edge(self) -> bool:
        """Returns whether it is a feature of edges."""
        return not self.is_node()

    def get_type(self) -> str | EdgeType:
        """Returns the node type, or the edge type's `(source, relation, target)` triple."""
        return self.policy_str[5:] if self.is_node() else parse_etype(self.policy_str[5:])

    def get_name(self) -> str:
        """Returns the feature's own name, without its type."""
        return self.data_name

    def __str__(self) -> str:
        return f"{self.policy_str}~{self.data_name}"
