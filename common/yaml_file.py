"""Reading YAML that someone else wrote."""

import re
from pathlib import Path
from typing import Any

import yaml

from tiller.common.errors import UserError
from tiller.common.files import read_typed

MAX_BYTES = 256 << 10
MAX_VALUES = 200_000  # with every alias written out
MAX_DEPTH = 50


def read_yaml(path: Path) -> Any:
    """Plain lists, mappings and scalars. An empty file is None."""
    text = read_typed(path, MAX_BYTES)
    if not re.search(r"(?m)^\t* +[^#\s]", text):  # indented by an editor that prefers tabs
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    try:
        return _BoundedLoader(text).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}:" if error.problem_mark else ""
        raise UserError(f"{path}:{line} {error.problem}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML lets Python's own errors through for a scalar that does not fit its tag.
        raise UserError(f"{path}: {' '.join(str(error).split())}") from None


class _BoundedLoader(yaml.SafeLoader):
    """Refuses deep nesting, aliases that multiply or loop, and a key given twice."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._sizes: dict[yaml.Node, int] = {}
        self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _refusal(f"values nest more than {MAX_DEPTH} deep", self.get_mark())
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if node not in self._sizes:
            self._sizes[node] = 1 + sum(self._sizes.get(child, 0) for child in _children(node))
        # A node with no end yet is still being read, so it holds itself.
        if self._sizes[node] > MAX_VALUES or not node.end_mark:
            raise _refusal(f"aliases expand to more than {MAX_VALUES:,} values", node.start_mark)
        return node


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.ScalarNode):
        return []
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise _refusal(f"{key.value} is given twice", key.start_mark)
            seen.add(key.value)
    return [child for pair in node.value for child in pair]


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
