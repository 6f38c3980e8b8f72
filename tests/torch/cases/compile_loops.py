"""python compile_loops.py SCRIPT runs a script with the body of each outermost loop compiled.

The lines stay as they are. Exits with 3 if the compiler was never given a graph.
"""

import ast
import os
import sys
from pathlib import Path

import torch


class CompileLoops(ast.NodeTransformer):
    count = 0

    def visit_FunctionDef(self, node):
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_Continue(self, node):
        return ast.copy_location(ast.Return(), node)

    def visit_For(self, loop):
        self.count += 1
        name = f"body_{self.count}"
        names = [
            node for line in loop.body for node in ast.walk(line) if isinstance(node, ast.Name)
        ]
        stored = {node.id for node in names if isinstance(node.ctx, ast.Store)} | {name}
        template = f"@compiled\ndef {name}():\n    global {', '.join(sorted(stored))}\n{name}()"
        function, call = ast.parse(template).body
        for node in *ast.walk(function), *ast.walk(call):
            ast.copy_location(node, loop)
        function.body += [
            line if isinstance(line, ast.For) else self.visit(line) for line in loop.body
        ]
        loop.body = [call]
        return [function, loop]


script = sys.argv[1]
tree = CompileLoops().visit(ast.parse(Path(script).read_text()))
compiled = torch.compile(backend=os.environ.get("COMPILE_BACKEND", "inductor"))
exec(compile(tree, script, "exec"), {"__name__": "__main__", "compiled": compiled})
sys.exit(0 if torch._dynamo.utils.counters["stats"]["unique_graphs"] else 3)
