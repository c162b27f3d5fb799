"""The package's files import one another in one direction only."""

from graphlib import TopologicalSorter

import grimp


def test_no_file_imports_itself_through_others():
    """Imports inside functions count, and so do those that only serve annotations."""
    graph = grimp.build_graph("harness", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules) > 100
